"""crossbits evaluate, tune and reproduce: score methods on a collection, a source or a feature file."""

import json
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from crossbits import evaluation
from crossbits.cli.console import AsJson, ProgressBar, warn
from crossbits.utils.messages import part_of

if TYPE_CHECKING:
    from crossbits.evaluation.comparison import Comparison

_DEFAULT_BITS = 64
_METHOD_HELP = "A hashing method, or your own as module:Class."
_PROTOCOL_HELP = (
    "unified, per-modality, unseen, subset or subset-per-modality. "
    "The default is unified if every method has it, or else per-modality; unseen for recall."
)
_METRIC_HELP = "map@R, map, precision@N or recall@K. The default is map@50, or recall@10 without labels."
_PARAM_HELP = "A parameter of each method that has it, or of one as METHOD.NAME=VALUE."
_CODES_HELP = "Another program's codes, as q_img, q_txt, r_img, r_txt, q_l and r_l."
_AS_BUILT_HELP = "For a collection or a source: train as a build does, or with each method's own defaults."
_SOURCE_HELP = (
    "A collection, a table, a folder, a zip, a feature file (.mat, .npz, HDF5), a folder of those and .npy "
    "files, wiki for the papers' benchmark, or one of the toy sets blobs, rings and checkerboard."
)


def _many(metavar: str, text: str, default: str | bool = False) -> Any:
    return Option(metavar=metavar, help=f"{text} Repeatable.", show_default=default)


_Names = list[str] | None
_Runs = Annotated[int, Option(help="Repeats, each with its own seed.")]
_TestShare = Annotated[float | None, Option(help="Hold out this share, not the data's own split or 0.25.")]
_TrainSize = Annotated[int | None, Option(help="Train on at most this many items.")]
_Items = Annotated[int | None, Option(help="Use a fixed random sample of about this many items.")]
_Seed = Annotated[int, Option(help="The first run's seed.")]
_Variables = Annotated[_Names, _many("ROLE=NAME", "A feature file's variable: image=A, text=B, labels=C.")]
_Encoder = Annotated[str | None, Option(help="A source's or the sample's features.", show_default="classic")]
_AsBuilt = Annotated[bool, Option("--as-built/--library-defaults", help=_AS_BUILT_HELP)]


def evaluate(
    source: Annotated[Path | None, Argument(help=_SOURCE_HELP)] = None,
    method: Annotated[_Names, _many("NAME", f"{_METHOD_HELP} Ours=METHOD names its row.", "ucmfh")] = None,
    bits: Annotated[list[int] | None, _many("N", "A code length.", f"{_DEFAULT_BITS}, or the codes'")] = None,
    param: Annotated[_Names, _many("NAME=VALUE", _PARAM_HELP)] = None,
    preset: Annotated[_Names, _many("NAME", "paper or ours, for the CMFH family and plmh.", "ours")] = None,
    codes: Annotated[list[Path] | None, _many("FILE", _CODES_HELP)] = None,
    runs: _Runs = 3,
    protocol: Annotated[_Names, _many("NAME", _PROTOCOL_HELP)] = None,
    metric: Annotated[_Names, _many("NAME", _METRIC_HELP)] = None,
    test_share: _TestShare = None,
    train_size: _TrainSize = None,
    items: _Items = None,
    seed: _Seed = 0,
    variable: _Variables = None,
    encoder: _Encoder = None,
    as_built: _AsBuilt = True,
    as_json: AsJson = False,
    as_csv: Annotated[bool, Option("--csv", help="Print CSV in place of the table.")] = False,
    as_latex: Annotated[bool, Option("--latex", help="Print a booktabs table, the best in bold.")] = False,
    figures: Annotated[Path | None, Option(metavar="FOLDER", help="Write figures, as PDF and CSV.")] = None,
) -> None:
    """Train methods and score their retrieval in each direction, beside chance."""
    from crossbits.cli import inputs
    from crossbits.evaluation.comparison import Comparison
    from crossbits.evaluation.reading.layouts import CODE_ROLES, parse_names
    from crossbits.evaluation.runs import gathered

    forms = {evaluation.to_json: as_json, evaluation.to_csv: as_csv, evaluation.to_latex: as_latex}
    if len(writers := [write for write, is_asked in forms.items() if is_asked]) > 1:
        raise ValueError("Give --json or --csv or --latex, not both.")
    if not source and (not codes or method or preset or param or protocol or test_share or bits):
        raise ValueError("Name the data to train on, such as wiki. Only --codes can be scored without any.")
    variables = parse_names(variable or [])
    code_variables = {role: variables.pop(role) for role in CODE_ROLES if codes and role in variables}
    given = [inputs.choose_codes(file, code_variables) for file in codes or ()]
    lengths = list(dict.fromkeys(bits or [choice.default.n_bits for choice in given] or [_DEFAULT_BITS]))
    trained = inputs.choose_methods(method or ["ucmfh"], preset or [], lengths) if source else []
    choices = [*inputs.with_parameters(trained, param or []), *given]
    inputs.check_row_names(choices)
    protocols, metrics = protocol or [], metric or []
    comparison = Comparison(choices, lengths, runs, protocols, metrics, test_share, train_size, seed)
    if figures:  # like the checks, before the features, which can take minutes to extract
        figures.mkdir(parents=True, exist_ok=True)

    if source:
        data, features = inputs.load(source, variables, encoder, items, own_split=test_share is None)
    else:
        data, features = given[0].codes, None  # type: ignore[assignment]
    comparison = replace(comparison, encoder=features if as_built else None)
    comparison.check(data)

    def report(finished: "list[evaluation.Results]") -> None:
        results, remarks = gathered(finished), comparison.about_parameters(data)
        if writers:
            typer.echo("\n".join(writers[0](results).splitlines()))
            for remark in remarks if features or param or preset else ():
                warn(remark)
        else:
            n_trained = f", {results[0].train_size:,} of them trained on" if source else ""
            title = f"{data.name}: {len(data):,} items{n_trained}"
            typer.echo("\n".join([title, evaluation.to_table(results), *remarks]))
        if figures:
            _save_figures(results, figures)

    _run_cases(comparison, partial(comparison.score, data, curves=bool(figures)), report)


def reproduce(
    name: Annotated[str | None, Argument(help="Such as cmfh-table3. With none, lists them all.")] = None,
    file: Annotated[Path | None, Argument(help="Your feature file, for a data set other than Wiki.")] = None,
    runs: Annotated[int | None, Option(help="Repeats.", show_default="the paper's")] = None,
    method: Annotated[_Names, _many("NAME", "Only this method.", "the paper's")] = None,
    bits: Annotated[list[int] | None, _many("N", "Only this code length.", "the paper's")] = None,
    variable: _Variables = None,
    as_json: AsJson = False,
    figures: Annotated[Path | None, Option(metavar="FOLDER", help="For the PDFs, if not NAME.")] = None,
) -> None:
    """Run a table or figure of the CMFH or the PLMH paper, and print ours beside the published values."""
    from crossbits import plots
    from crossbits.cli import inputs
    from crossbits.evaluation import papers, tables
    from crossbits.evaluation.reading.layouts import parse_names

    if name is None:
        for key, one in sorted(papers.experiments().items()):
            typer.echo(f"{key:24}{one.title}, on {one.data}")
        return
    experiment, folder = papers.experiment_named(name), figures or Path(name)
    if not file and experiment.data != "Wiki":
        remedy = f"Give your own feature file of it, as in: crossbits reproduce {name} FILE"
        raise ValueError(f"{experiment.data} cannot be downloaded here. {remedy}")
    comparison = experiment.comparison([one.lower() for one in method or ()])
    runs = experiment.runs if runs is None else runs
    comparison = replace(comparison, lengths=bits or experiment.lengths, runs=runs)
    data, _ = inputs.load(file or Path("wiki"), parse_names(variable or []), None, None, own_split=False)
    if mismatch := experiment.mismatch(data):
        warn(mismatch)
    folder.mkdir(parents=True, exist_ok=True)
    heading = f"{experiment.title}, on {experiment.data}."

    def report(finished: "list[evaluation.Results]") -> None:
        results = tables.joined(finished)
        table = "\n".join([heading, evaluation.to_table(results), experiment.note])
        typer.echo(evaluation.to_json(results) if as_json else table)
        _save_figures(results, folder)

    if not experiment.study:
        _run_cases(comparison, partial(experiment.score, comparison, data), report)
        return
    findings = list(papers.run_study(experiment.study, comparison, data))
    text = "\n".join([heading, *map(str, findings), f"In brackets: the published value. {experiment.note}"])
    typer.echo(json.dumps([one._asdict() for one in findings], indent=2) if as_json else text)
    plots.findings(findings).savefig(path := folder / f"{experiment.study}.pdf")
    warn(f"Wrote {path}.")


def tune(
    source: Annotated[Path, Argument(help=_SOURCE_HELP)],
    param: Annotated[list[str], _many("NAME=A,B,C", "A parameter and the values to try.")],
    method: Annotated[str, Option(metavar="NAME", help=_METHOD_HELP)] = "ucmfh",
    bits: Annotated[int, Option(metavar="N", help="The code length.")] = _DEFAULT_BITS,
    preset: Annotated[str | None, Option(metavar="NAME", help="Start from paper or ours.")] = None,
    runs: _Runs = 3,
    protocol: Annotated[str | None, Option(help=_PROTOCOL_HELP)] = None,
    metric: Annotated[str | None, Option(help=_METRIC_HELP)] = None,
    test_share: _TestShare = None,
    train_size: _TrainSize = None,
    items: _Items = None,
    seed: _Seed = 0,
    variable: _Variables = None,
    encoder: _Encoder = None,
    as_built: _AsBuilt = True,
    as_json: AsJson = False,
) -> None:
    """Search a grid on validation data, and score only its choice on the test queries."""
    from crossbits.cli import inputs
    from crossbits.evaluation.comparison import Comparison
    from crossbits.evaluation.reading.layouts import parse_names
    from crossbits.evaluation.tuning import check_grid

    (choice,) = inputs.choose_methods([method], [preset] if preset else [], [bits])
    grid = {key.removeprefix(f"{choice.method}."): one for key, one in inputs.read_parameters(param).items()}
    check_grid(choice.default, grid)
    protocols, metrics = [protocol] if protocol else [], [metric] if metric else []
    comparison = Comparison([choice], [bits], runs, protocols, metrics, test_share, train_size, seed)
    data, features = inputs.load(source, parse_names(variable or []), encoder, items, test_share is None)
    comparison = replace(comparison, encoder=features if as_built else None)
    (by_classes,) = comparison.metrics_by_kind(data)
    model = comparison.model(choice, bits, by_classes=by_classes)
    with ProgressBar(counts_items=False) as progress:
        options = comparison.options | {"on_step": progress, "on_error": partial(warn, prefix="Left out ")}
        tuned = evaluation.tune(data, model, grid, protocols=protocols, metrics=metrics, **options)
    if as_json:
        typer.echo(json.dumps({"method": choice.title, **asdict(tuned)}, indent=2))
        return
    typer.echo(f"{choice.display_name} on {data.name}. Validation, on items that are not test queries:\n")
    typer.echo(evaluation.to_table(tuned.validation))
    typer.echo(f"\nChosen: {tuned.test[0].method}. On the test queries:\n")
    typer.echo(evaluation.to_table(tuned.test))
    chosen = replace(comparison, choices=[replace(choice, changes=tuned.parameters)])
    typer.echo("\n".join(chosen.about_parameters(data)))


def _run_cases(comparison: "Comparison", score: Callable[..., Any], report: Callable[[Any], None]) -> None:
    """Score each case, and report those that were finished, after a failure or an interruption too."""
    cases, finished, failures = comparison.cases, [], []
    try:
        with ProgressBar(counts_items=False) as progress:
            for place, case in enumerate(cases):
                try:
                    finished.append(score(*case, on_step=part_of(progress, place, len(cases))))
                except ValueError as error:
                    failures.append(error)
    except KeyboardInterrupt:
        warn("Interrupted; these rows were finished." if finished else "Interrupted.")
        raise
    finally:
        if finished:
            report(finished)
        for failure in failures:
            warn(failure, "Error: ")
    if failures:
        raise typer.Exit(1)


def _save_figures(results: "evaluation.Results", folder: Path) -> None:
    from crossbits.plots import save_all

    warn(f"Wrote {save_all(results, folder)} figures to {folder}.")
