"""Places data on a chart's canvas; the template `chart.html` draws the result as SVG.

Drawing through the template keeps users' text as text, and a page to a few milliseconds.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

WIDTH, HEIGHT = 360, 300
LEFT, RIGHT, TOP, BOTTOM = 50, 348, 10, 256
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
        margin = (high - low) * 0.06 or 1.0
        return cls(title, low - margin, high + margin)

    @classmethod
    def from_zero(cls, title: str, values: Sequence[float]) -> Self:
        return cls(title, 0.0, max(values) * 1.05 or 1.0)

    def share(self, value: float) -> float:
        return (value - self.low) / (self.high - self.low)

    def ticks(self) -> list[float]:
        rough = (self.high - self.low) / 6
        power = 10 ** math.floor(math.log10(rough))
        step = next(multiple * power for multiple in (1, 2, 5, 10) if multiple * power >= rough)
        numbers = range(math.ceil(self.low / step), math.floor(self.high / step + 1e-9) + 1)
        return [number * step for number in numbers] if self.ticked else []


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
    title: str
    x: Axis
    y: Axis
    note: str = ""
    series: list[Series] = field(default_factory=list)
    patches: list[Patch] = field(default_factory=list)
    #: A dashed line that shows what no skill, or perfect calibration, looks like.
    guide: list[tuple[float, float]] = field(default_factory=list)

    def across(self, value: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * self.x.share(value), 1)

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
    ) -> Self:
        colour = COLOURS[len(self.series) % len(COLOURS)]
        self.series.append(Series(label, colour, self._place(xs, ys), line, dots))
        return self

    def with_guide(self, start: float, end: float) -> Self:
        self.guide = self._place([self.x.low, self.x.high], [start, end])
        return self

    def _place(
        self, xs: Sequence[float | None], ys: Sequence[float | None]
    ) -> list[tuple[float, float]]:
        pairs = zip(xs, ys, strict=True)
        return [(self.across(x), self.down(y)) for x, y in pairs if x is not None and y is not None]
