"""Tables of figures, with their targets."""

import math
from dataclasses import dataclass, field

# How much longer ten times the work may take and still count as linear. The rest is for caches and noise.
LINEAR = 12


@dataclass
class Row:
    name: str
    figures: dict[str, float | None] = field(default_factory=dict)
    target: str = ""
    met: bool | None = None


@dataclass
class Table:
    title: str
    notes: list[str] = field(default_factory=list)
    # The order of the columns, if not that in which the rows first have them.
    columns: list[str] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def row(self, name: str) -> Row:
        for row in self.rows:
            if row.name == name:
                return row
        self.rows.append(Row(name))
        return self.rows[-1]

    def grown(self, name: str, figures: list[float], at_most: float | None = None) -> None:
        """A row of the usual size and ten times that, which may take `at_most` so many times as much."""
        row = self.row(name)
        row.figures |= zip(("Usual", "Ten times"), figures, strict=False)
        if len(figures) > 1:
            row.figures["Growth"] = growth = figures[1] / figures[0]
            if at_most:
                row.target, row.met = f"growth ≤ {at_most}", growth <= at_most

    def markdown(self) -> str:
        present = dict.fromkeys(column for row in self.rows for column in row.figures)
        columns = [column for column in self.columns or present if column in present]
        has_targets = any(row.target for row in self.rows)
        lines = [["", *columns, *["Target"] * has_targets], ["---", *["--:"] * len(columns), *["---"] * has_targets]]
        for row in self.rows:
            target = f"{row.target}: {'met' if row.met else '**missed**'}" if row.target else ""
            lines.append([row.name, *(number(row.figures.get(column)) for column in columns), *[target] * has_targets])
        grid = "\n".join(f"| {' | '.join(line)} |" for line in lines) if self.rows else ""
        failures = [f"**Failed:** {failure}" for failure in self.failures]
        return "\n\n".join(filter(None, [f"## {self.title}", grid, " ".join(self.notes), *failures])) + "\n"


def number(value: float | None) -> str:
    """Three significant digits, or all of a whole number's."""
    if value is None:
        return ""
    places = 2 - math.floor(math.log10(abs(value))) if value else 0
    return f"{value:,.{min(max(places, 0), 3)}f}"


def both(sizes: list[int]) -> str:
    return " and ".join(f"{size:,}" for size in sizes)
