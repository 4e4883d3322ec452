"""Places data on a chart's canvas; the template `chart.html` draws the result as SVG.

Drawing through the template keeps users' text as text, and a page to a few milliseconds.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import NamedTuple, Self

import numpy as np

from models.core.arrays import Integers

WIDTH, HEIGHT = 360, 270
TOP, BOTTOM = 8, 248
_DIGIT_WIDTH = 7.6
#: Okabe and Ito's palette, which readers with colour blindness can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7a6a00", "#666666")


def classes_left_out(count: int) -> str:
    """A note for a chart of more classes than there are colours."""
    return f"The first {len(COLOURS)} of {count:,} classes." if count > len(COLOURS) else ""


@dataclass(frozen=True)
class Axis:
    title: str
    low: float = 0.0
    high: float = 1.0
    ticked: bool = True

    @classmethod
    def around(cls, title: str, values: Sequence[float]) -> Self:
        low, high = min(values), max(values)
        margin = max((high - low) * 0.06, abs(high) * 1e-9) if high > low else abs(high) / 10 or 1.0
        return cls(title, low - margin, high + margin)

    @classmethod
    def from_zero(cls, title: str, values: Sequence[float]) -> Self:
        return cls(title, 0.0, max(values) * 1.05 or 1.0)

    def share(self, value: float) -> float:
        return (value - self.low) / (self.high - self.low)

    def ticks(self, most: int = 6) -> dict[float, str]:
        """Round values and their labels.

        >>> list(Axis("", 0, 160_000).ticks(4).values())
        ['0', '50,000', '100,000', '150,000']
        """
        if not self.ticked:
            return {}
        rough = (self.high - self.low) / most
        power = 10 ** math.floor(math.log10(rough))
        step = next(multiple * power for multiple in (1, 2, 5, 10) if multiple * power >= rough)
        return {value: _label(value, step) for value in self._multiples(step)}

    def _multiples(self, step: float) -> list[float]:
        numbers = range(math.ceil(self.low / step), math.floor(self.high / step + 1e-9) + 1)
        return [number * step for number in numbers]


class TimeAxis(Axis):
    """Its values are seconds since 1970, and its ticks fall on the calendar's own units."""

    def ticks(self, most: int = 6) -> dict[float, str]:
        """
        >>> list(TimeAxis("", 0, 86_400 * 100).ticks(4).values())
        ['1970-01', '1970-02', '1970-03', '1970-04']
        """
        ends = np.array([math.ceil(self.low), math.floor(self.high)], "datetime64[s]")
        for unit in ("Y", "M", "D", "h", "m", "s"):
            first, last = ends.astype(f"datetime64[{unit}]")
            first += first < ends[0]
            if first < last:
                break
        moments = np.arange(first, last + 1, 1 + (last - first).astype(int) // most)
        labels = np.datetime_as_string(
            moments, "m" if unit == "h" else "auto" if unit == "s" else unit
        )
        seconds = moments.astype("datetime64[s]").astype(float).tolist()
        return {at: str(label).replace("T", " ") for at, label in zip(seconds, labels, strict=True)}


def _label(value: float, step: float) -> str:
    if not value:
        return "0"
    if not 1e-6 <= step < 1e12:
        return f"{value:.{2 + max(0, math.floor(math.log10(abs(value) / step)))}g}"
    size, suffix = (1e9, "B") if step >= 1e9 else (1e6, "M") if step >= 1e6 else (1, "")
    return f"{value / size:,.{max(0, -math.floor(math.log10(step / size)))}f}{suffix}"


def _width(ticks: dict[float, str]) -> float:
    return _DIGIT_WIDTH * max(map(len, ticks.values()), default=0)


class Series(NamedTuple):
    label: str
    colour: str
    points: list[tuple[float, float]]
    line: bool
    dots: bool


class Patch(NamedTuple):
    x: float
    y: float
    width: float
    height: float
    colour: str


@dataclass
class Chart:
    """Titles and labels are set as HTML around the plot, where users' names can wrap."""

    title: str
    x: Axis
    y: Axis
    note: str = ""
    series: list[Series] = field(default_factory=list)
    patches: list[Patch] = field(default_factory=list)
    #: A dashed line that shows what no skill, or perfect calibration, looks like.
    guide: list[tuple[float, float]] = field(default_factory=list)

    @cached_property
    def left(self) -> float:
        """The plot's margins are as wide as its labels need."""
        return max(_width(self.y.ticks()) + 8, _width(self.x.ticks()) / 2)

    @cached_property
    def right(self) -> float:
        return WIDTH - _width(self.x.ticks()) / 2 - 2

    @cached_property
    def x_ticks(self) -> dict[float, str]:
        room = (self.right - self.left) / (_width(self.x.ticks()) + 12)
        return self.x.ticks(max(2, min(6, int(room))))

    def across(self, value: float) -> float:
        return round(self.left + (self.right - self.left) * self.x.share(value), 1)

    def down(self, value: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * self.y.share(value), 1)

    def add(
        self,
        label: str,
        xs: Sequence[float | None],
        ys: Sequence[float | None],
        *,
        line: bool = True,
        dots: bool = False,
        colour: str | None = None,
    ) -> Self:
        colour = colour or COLOURS[len(self.series) % len(COLOURS)]
        self.series.append(Series(label, colour, self._place(xs, ys), line, dots))
        return self

    def with_guide(self, start: float, end: float) -> Self:
        self.guide = self._place([self.x.low, self.x.high], [start, end])
        return self

    def shade(self, winners: Integers) -> None:
        """Fill the plot with a grid of positions in `COLOURS`, whose first row is at the top."""
        width, height = (self.right - self.left) / winners.shape[1], (BOTTOM - TOP) / len(winners)
        for row, colours in enumerate(winners.tolist()):
            start = 0
            for colour, run in groupby(colours):
                cells = len(list(run))
                corner = self.left + start * width, TOP + row * height
                self.patches.append(Patch(*corner, cells * width, height, COLOURS[colour]))
                start += cells

    def _place(
        self, xs: Sequence[float | None], ys: Sequence[float | None]
    ) -> list[tuple[float, float]]:
        pairs = zip(xs, ys, strict=True)
        return [(self.across(x), self.down(y)) for x, y in pairs if x is not None and y is not None]
