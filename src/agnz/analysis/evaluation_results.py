"""The figures that an evaluation gives, and their tables."""

from dataclasses import dataclass, field

from agnz.analysis.class_scores import ClassScores
from agnz.analysis.redshift_scores import Pit
from agnz.analysis.statistics import Estimate
from agnz.analysis.summary import Summary, TextTable, number, percent, with_error

_LABELS = {
    "scatter": "Scatter",
    "bias": "Bias",
    "outlier_rate": "Outliers",
    "within_0p1": "Within 0.1",
    "within_0p3": "Within 0.3",
    "coverage_68": "In 68% interval",
    "coverage_95": "In 95% interval",
    "coverage_997": "In 99.7% interval",
    "pit_ks": "PIT KS distance",
    "crps": "CRPS",
    "log_score": "Log score",
    "ruled_out": "Ruled out by p(z)",
    "accuracy": "Class accuracy",
    "log_loss": "Class log loss",
}
_SHARES = ("outlier", "within", "coverage", "ruled", "accuracy")
_BY_GROUP = ("scatter", "bias", "outlier_rate", "coverage_68", "crps", "accuracy")


@dataclass(frozen=True)
class Evaluation(Summary):
    """One model's scores. `evaluation["scatter"]` looks in `redshift` and `classification`."""

    model: str
    n_rows: int
    n_unanswered: int
    n_redshifts: int
    n_labels: int
    redshift: dict[str, Estimate]
    pit: Pit | None
    classification: dict[str, Estimate]
    classes: dict[str, ClassScores]
    confusion: dict[str, dict[str, int]]
    groups: dict[str, dict[str, Evaluation]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def metrics(self) -> dict[str, Estimate]:
        return self.redshift | self.classification

    def __getitem__(self, metric: str) -> Estimate:
        return self.metrics[metric]

    def tables(self) -> list[TextTable]:
        return Comparison({self.model: self}, self.notes).tables()


@dataclass(frozen=True)
class Comparison(Summary):
    """Several models' evaluations on one catalogue, by name."""

    models: dict[str, Evaluation]
    notes: list[str]

    def __getitem__(self, model: str) -> Evaluation:
        return self.models[model]

    def tables(self) -> list[TextTable]:
        tables = [self._overview()]
        for name, result in self.models.items():
            prefix = f"{name}: " if len(self.models) > 1 else ""
            tables += [table._replace(title=prefix + table.title) for table in _details(result) if table.rows]
        return tables

    def _overview(self) -> TextTable:
        results = self.models.values()
        counts = {
            "Rows": "n_rows",
            "No answer": "n_unanswered",
            "Redshifts tested": "n_redshifts",
            "Classes tested": "n_labels",
        }
        rows = [[label, *(f"{getattr(each, name):,}" for each in results)] for label, name in counts.items()]
        for name, label in _LABELS.items():
            if any(name in each.metrics for each in results):
                rows.append([label, *(_cell(each, name) for each in results)])
        return TextTable("Evaluation, with bootstrap errors", ["", *self.models], rows)


def _cell(result: Evaluation, metric: str) -> str:
    return with_error(result.metrics.get(metric), as_percent=metric.startswith(_SHARES))


def _details(result: Evaluation) -> list[TextTable]:
    predicted = list(next(iter(result.confusion.values()), ()))
    confusion = [
        [label, *(f"{count:,}" for count in row.values())] for label, row in result.confusion.items()
    ]
    scores = [
        [
            name,
            f"{each.members:,}",
            percent(each.completeness.value),
            percent(each.purity.value),
            with_error(each.auc),
            number(each.brier.value, 4),
        ]
        for name, each in result.classes.items()
    ]
    tables = [
        TextTable("True class (rows) against most probable class", ["", *predicted], confusion),
        TextTable("Each class", ["", "Members", "Completeness", "Purity", "ROC area", "Brier"], scores),
    ]
    shown = [metric for metric in _BY_GROUP if metric in result.metrics]
    for name, groups in result.groups.items():
        rows = [
            [label, f"{each.n_rows:,}", *(_cell(each, metric) for metric in shown)]
            for label, each in groups.items()
        ]
        tables.append(TextTable(f"By {name}", ["", "Rows", *(_LABELS[metric] for metric in shown)], rows))
    return tables
