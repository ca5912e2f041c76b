"""The example notebooks run, and the homework's checks tell right answers from wrong ones."""

import re

import nbformat
import pytest
from nbclient import NotebookClient

from tests.conftest import ROOT

# The homework's solution: the body of each blank function, by its cell's id.
SOLUTION = {
    "update_U": "return np.linalg.solve(V.T @ V + gamma * np.eye(V.shape[1]), V.T @ X_t)",
    "update_V": """views, identity = range(len(X)), np.eye(len(U[0]))
    left = sum(alpha[t] * (U[t] @ U[t].T + gamma * identity) for t in views)
    right = sum(alpha[t] * X[t] @ U[t].T for t in views)
    return np.linalg.solve(left, right.T).T""",
    "encode": "return X_t @ U_t.T @ np.linalg.inv(U_t @ U_t.T + gamma * np.eye(len(U_t))) > 0",
    "hamming_search": """distances = np.bitwise_count(database ^ query).sum(axis=1)
    ids = np.argsort(distances, kind="stable")[:top]
    return distances[ids], ids""",
}
# A task, a part of its solution, what a student might write there, and what the check should then say.
MISTAKES = [
    ("update_U", "return ", "", "returns nothing"),
    ("update_U", "@ X_t)", "@ X_t).T", "transposed"),
    ("update_U", "+ gamma", "+ 0", "leaves gamma out"),
    ("update_U", "+ gamma", "- gamma", "wrong sign"),
    ("update_U", "+ gamma", "+ 2 * gamma", "double"),
    ("update_U", "+ gamma", "+ 0.7", "not the minimum"),
    ("update_U", " * np.eye(V.shape[1])", "", "not the minimum"),
    ("update_U", "return", "X_t -= X_t.mean(axis=0); return", "changes its arguments"),
    ("update_V", "alpha[t] * ", "", "weights out"),
    ("update_V", "alpha[t] * X", "X", "not the minimum"),
    (
        "update_V",
        "gamma * identity) for t in views)",
        "0) for t in views) + gamma * identity",
        "penalty on V",
    ),
    ("update_V", "range(len(X))", "[0]", "first view"),
    ("update_V", "range(len(X))", "[0, 1]", "two views only"),
    ("encode", " > 0", "", "True and False"),
    ("encode", " > 0", " < 0", "wrong way round"),
    ("encode", "+ gamma", "+ 0", "leaves gamma out"),
    ("encode", "U_t @ U_t.T + ", "", "orthonormal"),
    ("hamming_search", "np.bitwise_count(database ^ query)", "(database != query)", "bits, not bytes"),
    ("hamming_search", "^", "|", "not those of the ids"),
    ("hamming_search", "axis=1", "axis=1, dtype=np.uint8", "overflows"),
    ("hamming_search", "[:top]", "[::-1][:top]", "nearest codes first"),
    ("hamming_search", "[:top]", "", "two arrays of 20"),
    ("hamming_search", "(distances,", "(distances - np.arange(60) / 100,", "lower id"),
    ("hamming_search", "distances[ids], ids", "ids, distances[ids]", "distances first"),
    ("hamming_search", "distances[ids], ids", "distances[:top], ids", "not those of the ids"),
]


def read(name):
    return nbformat.read(ROOT / "examples" / name, 4)


def outputs_of(notebook, folder):
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": folder}}).execute()
    return [output for cell in notebook.cells for output in cell.get("outputs", ())]


def homework(answers):
    notebook = read("homework.ipynb")
    for cell in notebook.cells:
        if cell.id in answers:
            cell.source = cell.source.replace("raise NotImplementedError", answers[cell.id])
    return notebook


@pytest.fixture
def verdict(capsys):
    """Return a function that runs one task's check on these answers, and returns what it prints."""

    def run(task, answers):
        cells, names = {cell.id: cell.source for cell in homework(answers).cells}, {}
        for name in ("setup", "checks", task, f"check-{task}"):
            exec(cells[name], names)
        return capsys.readouterr().out

    return run


@pytest.mark.slow
def test_the_example_study_runs_and_shows_its_table_hits_and_figures(tmp_path):
    shown = [output.get("data", {}) for output in outputs_of(read("study.ipynb"), tmp_path)]
    table, hits = (data["text/html"] for data in shown if "text/html" in data)
    assert "Ours" in table and "chance" in table.lower() and hits.count("distance") == 6
    assert sum("image/png" in data for data in shown) == 6


@pytest.mark.slow
def test_the_solved_homework_passes_its_checks_and_searches_far_better_than_chance(tmp_path):
    printed = "".join(output.get("text", "") for output in outputs_of(homework(SOLUTION), tmp_path))
    assert re.findall(r"(\w+) is right", printed) == list(SOLUTION)
    yours, library, chance = map(float, re.findall(r"\d\.\d{3}", printed))
    assert min(yours, library) > 3 * chance


@pytest.mark.parametrize("task", SOLUTION)
def test_the_homework_is_handed_out_blank(verdict, task):
    assert verdict(task, {}) == f"{task} is not written yet.\n"
    code = [cell for cell in read("homework.ipynb").cells if cell.cell_type == "code"]
    assert not any(cell.outputs or re.search("linalg|bitwise_count|unpackbits", cell.source) for cell in code)


@pytest.mark.parametrize(("task", "right", "wrong", "complaint"), MISTAKES)
def test_the_homeworks_checks_name_a_mistake(verdict, task, right, wrong, complaint):
    said = verdict(task, {task: SOLUTION[task].replace(right, wrong)})
    assert said.startswith(f"{task} is wrong.") and complaint in said


@pytest.mark.parametrize(
    ("task", "answer"),
    [
        ("update_U", "return V.T @ np.linalg.inv(V @ V.T + gamma * np.eye(len(V))) @ X_t"),
        ("encode", f"return ({SOLUTION['encode'].removeprefix('return ')}).astype(int)"),
        (
            "hamming_search",
            "apart = np.unpackbits(database ^ query, axis=1).sum(axis=1).tolist()\n"
            "    return tuple(zip(*sorted(zip(apart, range(len(apart))))[:top]))",
        ),
    ],
)
def test_the_homeworks_checks_accept_another_right_answer(verdict, task, answer):
    assert verdict(task, {task: answer}) == f"{task} is right.\n"
