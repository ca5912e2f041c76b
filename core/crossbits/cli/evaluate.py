"""crossbits evaluate, tune and reproduce: score methods on a collection, a source or a feature file."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from crossbits.cli.console import running_status, warn
from crossbits.utils.messages import part_of

if TYPE_CHECKING:
    from crossbits.evaluation import Results
    from crossbits.evaluation.comparison import Comparison

_DEFAULT_BITS = 64
_METHOD_HELP = "A hashing method, or your own as module:Class"
_PROTOCOL_HELP = "unified, per-modality, unseen, subset or subset-per-modality"
_METRIC_HELP = "map@R, map (the whole database), precision@N or recall@K"
_USUAL_PROTOCOL = "unified if every method has it, or else per-modality; unseen for recall"
_USUAL_METRIC = "map@50; recall@10 without labels"
_SOURCE_HELP = (
    "A collection, a table, a folder, a zip, a feature file (.mat, .npz, HDF5), a folder of those and .npy "
    "files, wiki for the papers' benchmark, or one of the toy sets blobs, rings and checkerboard."
)


def _repeatable(metavar: str, text: str, default: str | bool = False) -> Any:
    return Option(metavar=metavar, help=f"{text}; repeatable.", show_default=default)


_Runs = Annotated[int, Option(help="Repeats, each with its own seed.")]
_TestShare = Annotated[
    float | None, Option(help="Hold out this share at random.", show_default="the data's own split, or 0.25")
]
_TrainSize = Annotated[int | None, Option(help="Train on at most this many items.")]
_Items = Annotated[int | None, Option(help="Use a fixed random sample of about this many items.")]
_Seed = Annotated[int, Option(help="The first run's seed.")]
_Variables = Annotated[
    list[str] | None, _repeatable("ROLE=NAME", "Name a feature file's variables: image=A, text=B, labels=C")
]
_Encoder = Annotated[
    str | None, Option(help="The features of a source, or of the sample.", show_default="classic")
]
_AsBuilt = Annotated[
    bool,
    Option(
        "--as-built/--library-defaults",
        help="For a collection or a source: train as a build does, or with each method's own defaults.",
    ),
]
_Json = Annotated[bool, Option("--json", help="Print JSON in place of the table.")]
_Figures = Annotated[Path | None, Option(metavar="FOLDER", help="Write the figures there, as PDF and CSV.")]


def evaluate(
    source: Annotated[Path | None, Argument(help=_SOURCE_HELP)] = None,
    method: Annotated[
        list[str] | None, _repeatable("NAME", f"{_METHOD_HELP}. Ours=METHOD names its row", "ucmfh")
    ] = None,
    bits: Annotated[
        list[int] | None, _repeatable("N", "A code length", f"{_DEFAULT_BITS}, or the codes'")
    ] = None,
    param: Annotated[
        list[str] | None,
        _repeatable("NAME=VALUE", "A parameter of each method that has it, or of one as METHOD.NAME=VALUE"),
    ] = None,
    preset: Annotated[
        list[str] | None, _repeatable("NAME", "paper or ours, for cmfh, ucmfh, scmfh and plmh", "ours")
    ] = None,
    codes: Annotated[
        list[Path] | None,
        _repeatable("FILE", "Another program's codes, as q_img, q_txt, r_img, r_txt, q_l and r_l"),
    ] = None,
    runs: _Runs = 3,
    protocol: Annotated[list[str] | None, _repeatable("NAME", _PROTOCOL_HELP, _USUAL_PROTOCOL)] = None,
    metric: Annotated[list[str] | None, _repeatable("NAME", _METRIC_HELP, _USUAL_METRIC)] = None,
    test_share: _TestShare = None,
    train_size: _TrainSize = None,
    items: _Items = None,
    seed: _Seed = 0,
    variable: _Variables = None,
    encoder: _Encoder = None,
    as_built: _AsBuilt = True,
    as_json: _Json = False,
    as_csv: Annotated[bool, Option("--csv", help="Print CSV in place of the table.")] = False,
    as_latex: Annotated[bool, Option("--latex", help="Print a booktabs table, the best in bold.")] = False,
    figures: _Figures = None,
) -> None:
    """Train methods and score their retrieval in each direction, beside chance."""
    from crossbits import evaluation
    from crossbits.cli import inputs
    from crossbits.evaluation.comparison import Comparison, gathered
    from crossbits.evaluation.runs import check_runs

    forms = {evaluation.to_json: as_json, evaluation.to_csv: as_csv, evaluation.to_latex: as_latex}
    if len(writers := [write for write, is_asked in forms.items() if is_asked]) > 1:
        raise ValueError("Give --json or --csv or --latex, not both.")
    if not source and (not codes or method or preset or param or protocol or test_share or bits):
        raise ValueError("Name the data to train on, such as wiki. Only --codes can be scored without any.")
    given, variables = inputs.codes_and_variables(codes or [], variable or [])
    lengths = list(dict.fromkeys(bits or [choice.default.n_bits for choice in given] or [_DEFAULT_BITS]))
    trained = inputs.choose_methods(method or ["ucmfh"], preset or [], lengths) if source else []
    choices = inputs.distinct_rows([*inputs.with_parameters(trained, param or []), *given])
    check_runs(runs)
    if figures:  # like the checks, before the features, which can take minutes to extract
        figures.mkdir(parents=True, exist_ok=True)

    if source:
        data, features = inputs.load(source, variables, encoder, items, own_split=test_share is None)
    else:
        data, features = given[0].codes, None  # type: ignore[assignment]
    comparison = Comparison(
        choices, lengths, runs, protocol or (), metric or (), test_share, train_size, seed
    )
    comparison = replace(comparison, encoder=features if as_built else None)
    comparison.check(data)

    def report(finished: "list[Results]") -> None:
        results, remarks = gathered(finished), comparison.about_parameters(data)
        if writers:
            typer.echo("\n".join(writers[0](results).splitlines()))
            for remark in remarks if features or param or preset else ():
                warn(remark)
        else:
            n_trained = f", {results[0].train_size:,} of them trained on" if source else ""
            title = f"{data.name}: {len(data):,} items{n_trained}"
            typer.echo("\n".join([title, evaluation.to_table(results), *remarks]))
        _save_figures(results, figures)

    _run_cases(comparison, partial(comparison.score, data, curves=bool(figures)), report)


def reproduce(
    name: Annotated[str | None, Argument(help="Such as cmfh-table3. With none, lists them all.")] = None,
    file: Annotated[Path | None, Argument(help="Your feature file, for a data set other than Wiki.")] = None,
    runs: Annotated[int | None, Option(help="Repeats.", show_default="the paper's")] = None,
    method: Annotated[list[str] | None, _repeatable("NAME", "Only this method", "the paper's")] = None,
    bits: Annotated[list[int] | None, _repeatable("N", "Only this code length", "the paper's")] = None,
    variable: _Variables = None,
    as_json: _Json = False,
    figures: Annotated[
        Path | None, Option(metavar="FOLDER", help="Where the PDFs go.", show_default="a folder named NAME")
    ] = None,
) -> None:
    """Run a table or figure of the CMFH or the PLMH paper, and print ours beside the published values."""
    from crossbits import evaluation, plots
    from crossbits.cli import inputs
    from crossbits.evaluation import papers
    from crossbits.evaluation.runs import check_runs

    if name is None:
        for key, one in sorted(papers.experiments().items()):
            typer.echo(f"{key:24}{one.title}, on {one.data}")
        return
    experiment, folder = papers.experiment_named(name), figures or Path(name)
    if not file and experiment.data != "Wiki":
        raise ValueError(
            f"{experiment.data} cannot be downloaded here. Give your own feature file of it, as in: "
            f"crossbits reproduce {name} FILE"
        )
    comparison = experiment.comparison([one.lower() for one in method or ()])
    comparison = replace(
        comparison, lengths=bits or experiment.lengths, runs=experiment.runs if runs is None else runs
    )
    check_runs(comparison.runs)
    data, _ = inputs.load(file or Path("wiki"), inputs.parse_names(variable or []), own_split=False)
    if mismatch := experiment.mismatch(data):
        warn(mismatch)
    folder.mkdir(parents=True, exist_ok=True)
    heading = f"{experiment.title}, on {experiment.data}."

    def report(finished: "list[Results]") -> None:
        curves = {key: found for case in finished for key, found in case.curves.items()}
        results = evaluation.Results((one for case in finished for one in case), curves)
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
    param: Annotated[list[str], _repeatable("NAME=A,B,C", "A parameter and the values to try")],
    method: Annotated[str, Option(metavar="NAME", help=f"{_METHOD_HELP}.")] = "ucmfh",
    bits: Annotated[int, Option(metavar="N", help="The code length.")] = _DEFAULT_BITS,
    preset: Annotated[str | None, Option(metavar="NAME", help="Start from paper or ours.")] = None,
    runs: _Runs = 3,
    protocol: Annotated[str | None, Option(help=f"{_PROTOCOL_HELP}.", show_default=_USUAL_PROTOCOL)] = None,
    metric: Annotated[str | None, Option(help=f"{_METRIC_HELP}.", show_default=_USUAL_METRIC)] = None,
    test_share: _TestShare = None,
    train_size: _TrainSize = None,
    items: _Items = None,
    seed: _Seed = 0,
    variable: _Variables = None,
    encoder: _Encoder = None,
    as_built: _AsBuilt = True,
    as_json: _Json = False,
) -> None:
    """Search a grid on validation data, and score only its choice on the test queries."""
    from crossbits import evaluation
    from crossbits.cli import inputs
    from crossbits.evaluation.comparison import Comparison
    from crossbits.evaluation.runs import check_runs
    from crossbits.evaluation.tuning import check_grid

    (choice,) = inputs.choose_methods([method], [preset] if preset else [], [bits])
    grid = {
        name.removeprefix(f"{choice.method}."): one for name, one in inputs.read_parameters(param).items()
    }
    check_grid(choice.default, grid)
    check_runs(runs)
    variables = inputs.parse_names(variable or [])
    data, features = inputs.load(source, variables, encoder, items, own_split=test_share is None)
    metrics = [metric] if metric else []
    comparison = Comparison([choice], [bits], metrics=metrics, encoder=features if as_built else None)
    (by_classes,) = comparison.metrics_by_kind(data)
    with running_status() as status:
        tuned = evaluation.tune(
            data,
            comparison.model(choice, bits, by_classes=by_classes),
            grid,
            runs=runs,
            protocols=[protocol] if protocol else [],
            metrics=metrics,
            test_share=test_share,
            train_size=train_size,
            seed=seed,
            on_step=status,
            on_error=lambda error: warn(f"Left out {error}"),
        )
    if as_json:
        typer.echo(json.dumps({"method": choice.title, **asdict(tuned)}, indent=2))
        return
    typer.echo(
        f"{choice.display_name} on {data.name}. Validation, on items that are not among the test queries:\n"
    )
    typer.echo(evaluation.to_table(tuned.validation))
    typer.echo(f"\nChosen: {tuned.test[0].method}. On the test queries:\n")
    typer.echo(evaluation.to_table(tuned.test))
    chosen = replace(comparison, choices=[replace(choice, changes=tuned.parameters)])
    typer.echo("\n".join(chosen.about_parameters(data)))


def _run_cases(
    comparison: "Comparison", score: "Callable[..., Results]", report: "Callable[[list[Results]], None]"
) -> None:
    """Score each case, and report those that were finished, after a failure or an interruption too."""
    cases, finished, failures = comparison.cases, [], []
    try:
        with running_status() as status:
            for place, case in enumerate(cases):
                try:
                    finished.append(score(*case, on_step=part_of(status, place, len(cases))))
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


def _save_figures(results: Sequence[Any], folder: Path | None) -> None:
    if folder:
        from crossbits.plots import save_all

        warn(f"Wrote {save_all(results, folder)} figures to {folder}.")
