"""crossbits evaluate: score methods on a collection, a source or a feature file."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from crossbits.cli.console import progress_bar, warn
from crossbits.utils.progress import Progress

if TYPE_CHECKING:
    from crossbits.collection import Paired
    from crossbits.evaluation import Dataset


def evaluate(
    source: Annotated[
        Path, Argument(help="A collection, a table, a folder, a zip, or an .npz or .mat file.")
    ],
    method: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A hashing method; repeat to compare.", show_default="ucmfh"),
    ] = None,
    bits: Annotated[
        list[int] | None, Option(metavar="N", help="A code length; repeat to compare.", show_default="64")
    ] = None,
    runs: Annotated[int, Option(help="Repeats, each with its own seed.")] = 3,
    protocol: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="unified, per-modality, unseen, subset or subset-per-modality; repeatable.",
            show_default="unified; unseen for recall",
        ),
    ] = None,
    metric: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="map@R, map (the whole database), precision@N or recall@K; repeatable.",
            show_default="map@50; recall@10 without labels",
        ),
    ] = None,
    test_share: Annotated[
        float | None,
        Option(help="Hold out this share at random.", show_default="the standard split, or else 0.25"),
    ] = None,
    train_size: Annotated[int | None, Option(help="Train on at most this many items.")] = None,
    seed: Annotated[int, Option(help="The first run's seed.")] = 0,
    variable: Annotated[
        list[str] | None,
        Option(metavar="ROLE=NAME", help="Name a feature file's variables: image=A, text=B, labels=C."),
    ] = None,
    encoder: Annotated[
        str | None, Option(help="The features of a source, or of the sample.", show_default="classic")
    ] = None,
    as_built: Annotated[
        bool,
        Option(
            "--as-built/--library-defaults",
            help="For a collection or a source: train as a build does, or with each method's own defaults.",
        ),
    ] = True,
    as_json: Annotated[bool, Option("--json", help="Print JSON in place of the table.")] = False,
    as_csv: Annotated[bool, Option("--csv", help="Print CSV in place of the table.")] = False,
) -> None:
    """Train methods and score their retrieval in each direction, beside chance."""
    from crossbits import evaluation
    from crossbits.hashing.registry import make_model

    if as_json and as_csv:
        raise ValueError("Give --json or --csv, not both.")
    # Before the features, which can take minutes to extract.
    names = list(dict.fromkeys(name.lower() for name in method or ["ucmfh"]))
    models = {name: make_model(name) for name in names}
    with progress_bar() as progress:
        data, paired = _load(source, variable or [], encoder, progress)
        settings = "each method's defaults"
        if paired and as_built:
            models = {name: paired.model_as_built(name, 64) for name in names}
            used = "; ".join(f"{name}: {paired.settings_as_built(name)}" for name in names)
            settings = f"as a build on {paired.encoder.title} trains them ({used})"
        results = evaluation.evaluate(
            data,
            models,
            bits or [64],
            runs=runs,
            protocols=protocol or (),
            metrics=metric or (),
            test_share=test_share,
            train_size=train_size,
            seed=seed,
            progress=lambda _, done, total: progress("Training and scoring", done, total),
        )
    if as_json or as_csv:
        if paired:
            warn(f"Settings: {settings}.")
        typer.echo(
            evaluation.to_json(results) if as_json else "\n".join(evaluation.to_csv(results).splitlines())
        )
        return
    typer.echo(f"{data.name}: {len(data):,} items, {results[0].train_size:,} of them trained on")
    typer.echo(evaluation.to_table(results))
    typer.echo(f"Settings: {settings}.")
    unshared = [name for name, model in models.items() if not model.unified]
    wants_unified = not protocol or {"unified", "subset"} & set(protocol)
    if unshared and wants_unified and any(result.protocol != "unseen" for result in results):
        typer.echo(f"Scored per-modality, having no unified codes: {', '.join(unshared)}.")


def _load(
    source: Path, variables: list[str], encoder: str | None, progress: Progress
) -> tuple["Dataset", "Paired | None"]:
    from crossbits.evaluation import Dataset, read_features
    from crossbits.evaluation.layouts import parse_names

    if source.suffix.lower() in (".npz", ".mat") and not source.is_dir():
        if encoder:
            raise ValueError(
                f"--encoder is for a source of pictures and texts; {source.name} holds features."
            )
        return read_features(source, parse_names(variables)), None
    if variables:
        raise ValueError(f"--variable is for .npz and .mat files, got {source.name}.")

    from crossbits.collection import paired_features

    paired = paired_features(source, progress, encoder)
    for warning in paired.warnings:
        warn(warning)
    return Dataset(paired.views, paired.labels, paired.groups, name=source.resolve().name), paired
