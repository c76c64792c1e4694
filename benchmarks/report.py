"""Medians and ratios, as a table or as JSON."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass, field

from rich import box
from rich.table import Table

from benchmarks.schedulers import BASELINE, SUBJECT

Figures = dict[str, float]


@dataclass(frozen=True)
class Row:
    """Something measured of Phalanx alone."""

    description: str
    run: Callable[[float], Figures]  # From the scale.


@dataclass
class Result:
    """Every run of one workload. A figure's name is also its label in the table."""

    title: str
    runs: dict[str, list[Figures]] = field(default_factory=dict)  # By scheduler.

    def medians(self) -> dict[str, Figures]:
        return {
            scheduler: {figure: statistics.median(run[figure] for run in runs) for figure in runs[0]}
            for scheduler, runs in self.runs.items()
        }

    def ratios(self) -> Figures:
        """Phalanx over kube-scheduler, where both ran."""
        medians = self.medians()
        baseline, subject = medians.get(BASELINE, {}), medians.get(SUBJECT, {})
        return {figure: value / baseline[figure] for figure, value in subject.items() if baseline.get(figure)}

    def as_json(self) -> dict[str, object]:
        return {"title": self.title, "medians": self.medians(), "ratios": self.ratios(), "runs": self.runs}

    def as_table(self) -> Table:
        medians, ratios = self.medians(), self.ratios()
        table = Table("median", title=self.title, title_justify="left", box=box.SIMPLE_HEAD, min_width=70)
        for heading in [*medians, *(["ratio"] if ratios else [])]:
            table.add_column(heading, justify="right")
        for figure in next(iter(medians.values())):
            values = [_number(figures[figure]) for figures in medians.values()]
            ratio = [f"{ratios[figure]:.2f}x"] if figure in ratios else []
            table.add_row(figure.replace("_", " "), *values, *ratio)
        return table


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 or value == int(value) else f"{value:.2f}"
