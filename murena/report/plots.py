"""Plots as marks on two axes. The template turns them into SVG."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate

from murena.model.model import Model
from murena.model.tree import equation, leaves_of
from murena.model.wording import ModelWording, counted, is_moment, rounded
from murena.report import phrases

LEFT, RIGHT, TOP, BOTTOM = 52, 306, 10, 160

Point = tuple[float, float]
Ticks = list[tuple[float, str]]


@dataclass(frozen=True)
class Mark:
    """A line through points, or a dot. Its role is its CSS class."""

    role: str
    points: Sequence[Point]
    title: str = ""


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    start: float
    end: float

    @classmethod
    def over(cls, values: Iterable[float], start: float, end: float) -> "Axis":
        low, *_, high = sorted([*values] * 2)
        margin = max((high - low) * 0.04, abs(high) * 1e-9, 1e-200) if low < high else abs(high) * 0.1 + 1
        return cls(low - margin, high + margin, start, end)

    def place(self, value: float) -> float:
        return round(self.start + (value - self.low) / (self.high - self.low) * (self.end - self.start), 1)

    def ticks(self, label: Callable[[float], str], most: int = 5) -> Ticks:
        """At round numbers."""
        least = (self.high - self.low) / most
        power = 10.0 ** math.floor(math.log10(least))
        step = next((power * size for size in (1, 2, 5) if power * size >= least), power * 10)
        values = (step * each for each in range(math.ceil(self.low / step), math.floor(self.high / step) + 1))
        return [(self.place(value), label(value)) for value in values]


@dataclass(frozen=True)
class Plot:
    title: str
    marks: list[Mark]
    x_ticks: Ticks
    y_ticks: Ticks
    note: str = ""


def calibration(model: Model) -> Plot | None:
    groups = model.validation.calibration
    if not groups:
        return None
    ends = [predicted for _, predicted, _, _ in groups]
    marks = [Mark("guide", [(min(ends), min(ends)), (max(ends), max(ends))])]
    for rows, predicted, actual, deviation in groups:
        title = f"{counted(round(rows), 'row')}: predicted {rounded(predicted)}, actual {rounded(actual)}"
        marks.append(Mark("spread", [(predicted, actual - deviation), (predicted, actual + deviation)], title))
        marks.append(Mark("dot", [(predicted, actual)], title))
    return _plot("Actual (up) against predicted (across)", marks)


def slopes(model: Model, words: ModelWording, inputs: Sequence[int]) -> list[Plot]:
    """What each input adds to the prediction, all on one scale."""
    lines = {number: _lines(model, number) for number in inputs}
    heights = [y for marks in lines.values() for mark in marks for _, y in mark.points]
    found = []
    for number, marks in lines.items():
        item = model.inputs[number]
        dates = partial(Axis.ticks, label=partial(_date, words, item.feature), most=3)
        found.append(
            _plot(words.input(item), marks, dates if is_moment(model.features[item.feature]) else None, heights)
        )
    return found


def _lines(model: Model, number: int) -> list[Mark]:
    """An input's global line, on top of the lines of the leaves that correct it."""
    item, root = model.inputs[number], model.trees[0]
    overall = sum(step.slopes[0] for step in root.steps if step.input == number)
    spans: dict[float, list[float]] = {overall: [item.low, item.high]} if overall else {}
    for node, leaf in leaves_of(root):
        for term in equation(node.steps, leaf, model.inputs):
            if term.input == number:
                spans.setdefault(term.coefficients[0], []).extend([term.low, term.high])
    return [
        Mark(
            "global" if slope == overall else "local",
            [(x, slope * (x - item.mean)) for x in (min(span), max(span))],
            f"slope {phrases.signed([slope])}",
        )
        for slope, span in reversed(spans.items())
    ]


def effects(model: Model, words: ModelWording, features: Sequence[int]) -> list[Plot]:
    """An ensemble's effects along each numeric feature, all on one scale."""
    binned = {feature: phrases.bins(model, words, feature) for feature in features}
    binned = {feature: bins for feature, bins in binned.items() if any(each.ordered for each in bins)}
    heights = [0.0, *(each.effect for bins in binned.values() for each in bins if each.ordered)]
    return [_steps(model, words, feature, bins, heights) for feature, bins in binned.items()]


def _steps(model: Model, words: ModelWording, feature: int, every: list[phrases.Bin], heights: list[float]) -> Plot:
    """A bin is as wide as its share of the rows, so outliers take little room."""
    bins = [each for each in every if each.ordered]
    ends = list(accumulate((each.share for each in bins), initial=0.0))
    steps = [(x, each.effect) for place, each in enumerate(bins) for x in ends[place : place + 2]]
    profile = model.profiles[feature]
    edges = list(zip(accumulate(profile.shares[1:]), profile.edges, strict=False))

    def ticks(axis: Axis) -> Ticks:
        found: Ticks = []
        for share, edge in edges:
            label = _date(words, feature, edge) if is_moment(model.features[feature]) else _edge(edge)
            if not found or axis.place(share) - found[-1][0] > max(55, 9 * len(label)):
                found.append((axis.place(share), label))
        return found

    plot = _plot(
        words.features[feature], [Mark("guide", [(0, 0), (ends[-1], 0)]), Mark("global", steps)], ticks, heights
    )
    return replace(
        plot, note="".join(f"(null: {phrases.signed([each.effect], 3)})" for each in every if not each.ordered)
    )


def _plot(
    title: str, marks: list[Mark], x_ticks: Callable[[Axis], Ticks] | None = None, heights: Sequence[float] = ()
) -> Plot:
    across = Axis.over((x for mark in marks for x, _ in mark.points), LEFT, RIGHT)
    up = Axis.over(heights or (y for mark in marks for _, y in mark.points), BOTTOM, TOP)
    placed = [replace(mark, points=[(across.place(x), up.place(y)) for x, y in mark.points]) for mark in marks]
    return Plot(title, placed, (x_ticks or _numbers)(across), _numbers(up))


def _numbers(axis: Axis) -> Ticks:
    return axis.ticks(partial(_short, largest=max(-axis.low, axis.high)))


def _short(number: float, largest: float) -> str:
    """In the unit that suits the largest number beside it. Years stay whole."""
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if number and max(size, 1e4) <= largest < size * 1000:
            return f"{number / size:.5g}{suffix}"
    return f"{number + 0.0:.5g}"


def _edge(number: float) -> str:
    return _short(float(f"{number:.3g}") if abs(number) >= 1e4 else number, abs(number))


def _date(words: ModelWording, feature: int, days: float) -> str:
    return words.threshold(feature, days // 1).strip("'")
