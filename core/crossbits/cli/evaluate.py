"""crossbits evaluate and tune: score methods on a collection, a source or a feature file."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from crossbits.cli.console import running_status, warn

_DEFAULT_BITS = 64
_METHOD_HELP = "A hashing method, or your own as module:Class"
_PROTOCOL_HELP = "unified, per-modality, unseen, subset or subset-per-modality"
_METRIC_HELP = "map@R, map (the whole database), precision@N or recall@K"
_USUAL_PROTOCOL, _USUAL_METRIC = "unified; unseen for recall", "map@50; recall@10 without labels"

_Source = Annotated[
    Path,
    Argument(
        help="A collection, a table, a folder, a zip, a feature file (.mat, .npz, HDF5), a folder of "
        "those and .npy files, or wiki for the papers' benchmark."
    ),
]
_Runs = Annotated[int, Option(help="Repeats, each with its own seed.")]
_TestShare = Annotated[
    float | None,
    Option(help="Hold out this share at random.", show_default="the standard split, or else 0.25"),
]
_TrainSize = Annotated[int | None, Option(help="Train on at most this many items.")]
_Seed = Annotated[int, Option(help="The first run's seed.")]
_Variables = Annotated[
    list[str] | None,
    Option(metavar="ROLE=NAME", help="Name a feature file's variables: image=A, text=B, labels=C."),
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


def _repeatable(metavar: str, text: str, default: str | bool = False) -> Any:
    return Option(metavar=metavar, help=f"{text}; repeatable.", show_default=default)


def evaluate(
    source: _Source,
    method: Annotated[
        list[str] | None, _repeatable("NAME", f"{_METHOD_HELP}. Ours=METHOD names its row", "ucmfh")
    ] = None,
    bits: Annotated[list[int] | None, _repeatable("N", "A code length", str(_DEFAULT_BITS))] = None,
    param: Annotated[
        list[str] | None,
        _repeatable("NAME=VALUE", "A parameter of each method that has it, or of one as METHOD.NAME=VALUE"),
    ] = None,
    preset: Annotated[
        list[str] | None, _repeatable("NAME", "paper or ours, for cmfh, ucmfh, scmfh and plmh", "ours")
    ] = None,
    runs: _Runs = 3,
    protocol: Annotated[list[str] | None, _repeatable("NAME", _PROTOCOL_HELP, _USUAL_PROTOCOL)] = None,
    metric: Annotated[list[str] | None, _repeatable("NAME", _METRIC_HELP, _USUAL_METRIC)] = None,
    test_share: _TestShare = None,
    train_size: _TrainSize = None,
    seed: _Seed = 0,
    variable: _Variables = None,
    encoder: _Encoder = None,
    as_built: _AsBuilt = True,
    as_json: _Json = False,
    as_csv: Annotated[bool, Option("--csv", help="Print CSV in place of the table.")] = False,
    as_latex: Annotated[bool, Option("--latex", help="Print a booktabs table, the best in bold.")] = False,
    figures: Annotated[
        Path | None, Option(metavar="FOLDER", help="Write the curves there, as PDF and CSV.")
    ] = None,
) -> None:
    """Train methods and score their retrieval in each direction, beside chance."""
    from crossbits import evaluation
    from crossbits.cli.methods import choose_methods, read_parameters, set_parameters
    from crossbits.cli.study import Study
    from crossbits.evaluation import Results, to_csv, to_json, to_latex
    from crossbits.evaluation.runs import check_runs

    if as_json + as_csv + as_latex > 1:
        raise ValueError("Give --json or --csv or --latex, not both.")
    lengths = bits or [_DEFAULT_BITS]
    choices = choose_methods(method or ["ucmfh"], preset or [], lengths)
    set_parameters(choices, read_parameters(param or []))
    check_runs(runs)
    if figures:  # like the checks, before the features, which can take minutes to extract
        figures.mkdir(parents=True, exist_ok=True)

    finished: list[Results] = []
    failures: list[ValueError] = []
    try:
        study = Study(source, variable or [], encoder, choices, as_built, protocol or [], metric or [])
        with running_status() as status:
            for by_classes, metrics in study.tasks.items():
                evaluation.evaluate(
                    study.data,
                    {choice.title: choice.model(study.built_on, by_classes) for choice in choices},
                    lengths,
                    runs=runs,
                    protocols=study.protocols,
                    metrics=metrics,
                    test_share=test_share,
                    train_size=train_size,
                    seed=seed,
                    curves=bool(figures),
                    on_step=status,
                    on_results=finished.append,
                    on_error=failures.append,
                )
    except KeyboardInterrupt:
        warn("Interrupted; these rows were finished." if finished else "Interrupted.")
        raise
    finally:  # also after an interruption, so that finished rows are kept
        if finished:
            results = study.gathered(finished, lengths)
            write = to_json if as_json else to_csv if as_csv else to_latex if as_latex else None
            typer.echo("\n".join(write(results).splitlines()) if write else study.table(results))
            if write and (study.paired or param or preset):
                warn(study.remarks())
            if figures:
                from crossbits.plots import save_all

                warn(f"Wrote {save_all(results, figures)} figures to {figures}.")
        for failure in failures:
            warn(f"Error: {failure}")
    if failures:
        raise typer.Exit(1)


def tune(
    source: _Source,
    param: Annotated[list[str], _repeatable("NAME=A,B,C", "A parameter and the values to try")],
    method: Annotated[str, Option(metavar="NAME", help=f"{_METHOD_HELP}.")] = "ucmfh",
    bits: Annotated[int, Option(metavar="N", help="The code length.")] = _DEFAULT_BITS,
    preset: Annotated[str | None, Option(metavar="NAME", help="Start from paper or ours.")] = None,
    runs: _Runs = 3,
    protocol: Annotated[str | None, Option(help=f"{_PROTOCOL_HELP}.", show_default=_USUAL_PROTOCOL)] = None,
    metric: Annotated[str | None, Option(help=f"{_METRIC_HELP}.", show_default=_USUAL_METRIC)] = None,
    test_share: _TestShare = None,
    train_size: _TrainSize = None,
    seed: _Seed = 0,
    variable: _Variables = None,
    encoder: _Encoder = None,
    as_built: _AsBuilt = True,
    as_json: _Json = False,
) -> None:
    """Search a grid on validation data, and score only its choice on the test queries."""
    from crossbits import evaluation
    from crossbits.cli.methods import choose_methods, read_parameters
    from crossbits.cli.study import SPLIT_NOTE, Study
    from crossbits.evaluation.runs import check_runs
    from crossbits.evaluation.tuning import check_grid

    (choice,) = choose_methods([method], [preset] if preset else [], [bits])
    grid = {name.removeprefix(f"{choice.name}."): values for name, values in read_parameters(param).items()}
    check_grid(choice.default, grid)
    check_runs(runs)
    protocols, metrics = [protocol] if protocol else [], [metric] if metric else []
    study = Study(source, variable or [], encoder, [choice], as_built, protocols, metrics)
    (by_classes,) = study.tasks
    if study.paired:
        warn(SPLIT_NOTE)
    with running_status() as status:
        tuned = evaluation.tune(
            study.data,
            choice.model(study.built_on, by_classes),
            grid,
            runs=runs,
            protocols=protocols,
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
    subject = f"{choice.display_name} on {study.data.name}"
    typer.echo(f"{subject}. Validation, on items that are not among the test queries:\n")
    typer.echo(evaluation.to_table(tuned.validation))
    typer.echo(f"\nChosen: {tuned.test[0].method}. On the test queries:\n")
    typer.echo(evaluation.to_table(tuned.test))
    choice.parameters |= tuned.parameters
    typer.echo(study.settings(by_classes))
