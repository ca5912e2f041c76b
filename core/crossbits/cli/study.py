"""What evaluate and tune share: the data that a source names, and how the chosen methods train on it."""

from dataclasses import replace
from pathlib import Path

from crossbits.cli.console import progress_bar, warn
from crossbits.cli.get import PublicData, get_wiki
from crossbits.cli.methods import Choice
from crossbits.collection import Paired, is_collection, named, paired_features
from crossbits.evaluation import Dataset, Results, read_features, to_table
from crossbits.evaluation.reading.files import holds_features
from crossbits.evaluation.reading.layouts import parse_names
from crossbits.evaluation.reports.comparison import with_differences
from crossbits.evaluation.runs import plan_scores
from crossbits.evaluation.scoring import Metric
from crossbits.utils.progress import Progress

SPLIT_NOTE = (
    "The queries are drawn at random: a source's split column, or its train and test folders, is not used."
)


class Study:
    """`paired` is None for a feature file. `built_on` is `paired` if the methods train as a build does."""

    def __init__(
        self,
        source: Path,
        variables: list[str],
        encoder: str | None,
        choices: list[Choice],
        as_built: bool,
        protocols: list[str],
        metrics: list[str],
    ) -> None:
        with progress_bar() as progress:
            self.data, self.paired = _load(source, variables, encoder, progress)
        self.choices, self.protocols = choices, protocols
        self.built_on = self.paired if as_built else None
        self.tasks = self._tasks(metrics)

    def settings(self, by_classes: bool) -> str:
        """Return a sentence on the parameters that the methods are trained with."""
        used = "; ".join(f"{c.display_name}: {c.settings(self.built_on, by_classes)}" for c in self.choices)
        if self.built_on:
            start = f"Settings: as a build on {self.built_on.encoder.title} trains them"
            return f"{start}{', but with the labels for a score by classes' * by_classes} ({used})."
        changed = any(choice.parameters or choice.preset for choice in self.choices)
        return f"Settings: {used}." if changed else "Settings: each method's defaults."

    def remarks(self) -> str:
        """Return what a reader of the scores should know."""
        return "\n".join([*map(self.settings, self.tasks), *[SPLIT_NOTE] * bool(self.paired)])

    def gathered(self, finished: list[Results], lengths: list[int]) -> Results:
        """Return the finished rows in the order that they were asked for, under their names."""
        names = {choice.title: choice.display_name for choice in self.choices}
        results = [replace(one, display_name=names[one.method]) for row in finished for one in row]
        results.sort(key=lambda one: (list(names).index(one.method), lengths.index(one.bits)))
        curves = {key: value for row in finished for key, value in row.curves.items()}
        return Results(with_differences(results), curves)

    def table(self, results: Results) -> str:
        """Return the scores as text, with the remarks."""
        title = f"{self.data.name}: {len(self.data):,} items, {results[0].train_size:,} of them trained on"
        lines = [title, to_table(results), self.remarks()]
        scored = {one.method for one in results if one.protocol.endswith("per-modality")}
        unshared = [c.display_name for c in self.choices if c.title in scored and not c.default.unified]
        if unshared and (not self.protocols or {"unified", "subset"} & set(self.protocols)):
            lines.append(f"Scored per-modality, having no unified codes: {', '.join(unshared)}.")
        return "\n".join(lines)

    def _tasks(self, metrics: list[str]) -> dict[bool, list[str]]:
        """Return the metrics by whether they match classes. They share their fits where the models agree."""
        kinds = {not metric.by_pairs for metric, _ in plan_scores(self.data, self.protocols, metrics)}
        if all(c.settings(self.built_on, True) == c.settings(self.built_on, False) for c in self.choices):
            return {False: metrics}
        return {
            kind: [name for name in metrics if Metric.named(name, self.data).by_pairs != kind]
            for kind in sorted(kinds, reverse=True)
        }


def _load(
    source: Path, variables: list[str], encoder: str | None, progress: Progress
) -> tuple[Dataset, Paired | None]:
    if str(source) in list(PublicData) and not named.locate(str(source)).exists():
        if str(source) == PublicData.coco:
            raise ValueError("There is no collection named coco yet; make it with: crossbits get coco")
        if encoder or variables:
            raise ValueError("wiki is a fixed set of features, so it takes no --encoder or --variable.")
        return get_wiki(progress), None
    # Older collections are folders of .npz files too.
    if not is_collection(source) and (holds_features(source) or (variables and source.is_dir())):
        if encoder:
            raise ValueError(
                f"--encoder is for a source of pictures and texts; {source.name} holds features."
            )
        data = read_features(source, parse_names(variables))
        for note in data.notes:
            warn(note)
        return data, None
    if variables:
        raise ValueError(f"--variable is for feature files, got {source.name}.")

    paired = paired_features(source, progress, encoder)
    for warning in paired.warnings:
        warn(warning)
    return Dataset(paired.views, paired.labels, paired.groups, name=source.resolve().name), paired
