"""crossbits evaluate and tune: score methods on a collection, a source or a feature file."""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from crossbits.cli.console import progress_bar, running_status, warn
from crossbits.cli.get import PublicData, get_wiki
from crossbits.utils.progress import Progress

if TYPE_CHECKING:
    from crossbits.cli.methods import Choice
    from crossbits.collection import Paired
    from crossbits.evaluation import Dataset, Result

_DEFAULT_BITS = 64
_METHOD_HELP = "A hashing method, or your own as module:Class"
_PROTOCOL_HELP = "unified, per-modality, unseen, subset or subset-per-modality"
_METRIC_HELP = "map@R, map (the whole database), precision@N or recall@K"
_USUAL_PROTOCOL, _USUAL_METRIC = "unified; unseen for recall", "map@50; recall@10 without labels"
_SPLIT_NOTE = (
    "The queries are drawn at random: a source's split column, or its train and test folders, is not used."
)

_Source = Annotated[
    Path,
    Argument(
        help="A collection, a table, a folder, a zip, an .npz or .mat file, a folder of .mat files, "
        "or wiki for the papers' benchmark."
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
    from crossbits.evaluation.reports.comparison import with_differences

    if as_json + as_csv + as_latex > 1:
        raise ValueError("Give --json or --csv or --latex, not both.")
    # Before the features, which can take minutes to extract.
    lengths = bits or [_DEFAULT_BITS]
    choices = choose_methods(method or ["ucmfh"], preset or [], lengths)
    set_parameters(choices, read_parameters(param or []))
    _check_runs(runs)
    if figures:
        figures.mkdir(parents=True, exist_ok=True)

    finished = evaluation.Results()
    failures: list[ValueError] = []
    places = {choice.title: place for place, choice in enumerate(choices)}

    def keep(found: evaluation.Results) -> None:
        finished.extend(replace(one, display_name=choices[places[one.method]].display_name) for one in found)
        finished.curves |= found.curves

    try:
        with progress_bar() as progress:
            data, paired = _load(source, variable or [], encoder, progress)
        built_on = paired if as_built else None
        tasks = _tasks(data, protocol or [], metric or [], choices, built_on)
        with running_status() as status:
            for by_classes, metrics in tasks.items():
                evaluation.evaluate(
                    data,
                    {choice.title: choice.model(built_on, by_classes) for choice in choices},
                    lengths,
                    runs=runs,
                    protocols=protocol or (),
                    metrics=metrics,
                    test_share=test_share,
                    train_size=train_size,
                    seed=seed,
                    curves=bool(figures),
                    on_step=status,
                    on_results=keep,
                    on_error=failures.append,
                )
    except KeyboardInterrupt:
        warn("Interrupted; these rows were finished." if finished else "Interrupted.")
        raise
    finally:  # also after an interruption, so that finished rows are kept
        finished.sort(key=lambda one: (places[one.method], lengths.index(one.bits)))
        if results := evaluation.Results(with_differences(finished), finished.curves):
            said = [_settings(choices, built_on, by_classes) for by_classes in tasks]
            settings = "\n".join(said + [_SPLIT_NOTE] * bool(paired))
            if as_json or as_csv or as_latex:
                write = (
                    evaluation.to_json if as_json else evaluation.to_csv if as_csv else evaluation.to_latex
                )
                typer.echo("\n".join(write(results).splitlines()))
                if paired or param or preset:
                    warn(settings)
            else:
                _print_table(data, results, settings, choices, protocol)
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
    from crossbits.evaluation.tuning import check_grid

    (choice,) = choose_methods([method], [preset] if preset else [], [bits])
    grid = {name.removeprefix(f"{choice.name}."): values for name, values in read_parameters(param).items()}
    check_grid(choice.default, grid)
    _check_runs(runs)
    with progress_bar() as progress:
        data, paired = _load(source, variable or [], encoder, progress)
    built_on = paired if as_built else None
    (by_classes,) = _tasks(
        data, [protocol] if protocol else [], [metric] if metric else [], [choice], built_on
    )
    if paired:
        warn(_SPLIT_NOTE)
    with running_status() as status:
        tuned = evaluation.tune(
            data,
            choice.model(built_on, by_classes),
            grid,
            runs=runs,
            protocols=[protocol] if protocol else (),
            metrics=[metric] if metric else (),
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
    choice.parameters |= tuned.parameters
    typer.echo(_settings([choice], built_on, by_classes))


def _check_runs(runs: int) -> None:
    from crossbits.evaluation.runs import MOST_RUNS
    from crossbits.utils.validation import check_count

    check_count("runs", runs, most=MOST_RUNS)


def _tasks(
    data: "Dataset",
    protocols: list[str],
    metrics: list[str],
    choices: Sequence["Choice"],
    built_on: "Paired | None",
) -> dict[bool, list[str]]:
    """Return the metrics by whether they match classes. They share their fits where the models agree."""
    from crossbits.evaluation.runs import plan_scores
    from crossbits.evaluation.scoring import Metric

    kinds = {not metric.by_pairs for metric, _ in plan_scores(data, protocols, metrics)}
    if all(choice.settings(built_on, True) == choice.settings(built_on, False) for choice in choices):
        return {False: metrics}
    return {
        kind: [name for name in metrics if Metric.named(name, data).by_pairs != kind]
        for kind in sorted(kinds, reverse=True)
    }


def _settings(choices: Sequence["Choice"], built_on: "Paired | None", by_classes: bool) -> str:
    used = "; ".join(f"{choice.display_name}: {choice.settings(built_on, by_classes)}" for choice in choices)
    if built_on:
        start = f"Settings: as a build on {built_on.encoder.title} trains them"
        return f"{start}{', but with the labels for a score by classes' * by_classes} ({used})."
    changed = any(choice.parameters or choice.preset for choice in choices)
    return f"Settings: {used}." if changed else "Settings: each method's defaults."


def _print_table(
    data: "Dataset",
    results: list["Result"],
    settings: str,
    choices: Sequence["Choice"],
    protocols: list[str] | None,
) -> None:
    from crossbits.evaluation import to_table

    typer.echo(f"{data.name}: {len(data):,} items, {results[0].train_size:,} of them trained on")
    typer.echo(to_table(results))
    typer.echo(settings)
    per_modality = {one.method for one in results if one.protocol.endswith("per-modality")}
    if not protocols or {"unified", "subset"} & set(protocols):
        unshared = [c.display_name for c in choices if c.title in per_modality and not c.default.unified]
        if unshared:
            typer.echo(f"Scored per-modality, having no unified codes: {', '.join(unshared)}.")


def _load(
    source: Path, variables: list[str], encoder: str | None, progress: Progress
) -> tuple["Dataset", "Paired | None"]:
    from crossbits.collection import named, paired_features
    from crossbits.evaluation import Dataset, read_features
    from crossbits.evaluation.reading.layouts import parse_names
    from crossbits.evaluation.reading.sources import holds_features

    if str(source) in list(PublicData) and not named.locate(str(source)).exists():
        if str(source) == PublicData.coco:
            raise ValueError("There is no collection named coco yet; make it with: crossbits get coco")
        if encoder or variables:
            raise ValueError("wiki is a fixed set of features, so it takes no --encoder or --variable.")
        return get_wiki(progress), None
    if holds_features(source):
        if encoder:
            raise ValueError(
                f"--encoder is for a source of pictures and texts; {source.name} holds features."
            )
        return read_features(source, parse_names(variables)), None
    if variables:
        raise ValueError(f"--variable is for .npz and .mat files, got {source.name}.")

    paired = paired_features(source, progress, encoder)
    for warning in paired.warnings:
        warn(warning)
    return Dataset(paired.views, paired.labels, paired.groups, name=source.resolve().name), paired
