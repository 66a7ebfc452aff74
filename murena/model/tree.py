"""Fitted trees, and their leaves' equations in the original variables."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Input:
    """A number that a line can use: a feature held between `low` and `high`, or a 0/1 indicator of it."""

    feature: int
    form: Literal["value", "capped", "category", "missing"] = "value"
    low: float = 0.0
    high: float = 1.0
    if_null: float = 0.0
    category: str | None = None
    mean: float = 0.0
    """Over the training rows: the point from which a term's share is measured."""


@dataclass(frozen=True)
class Step:
    """A regression node: it adds `slopes` (one for each output) times an input to every leaf below it."""

    input: int
    slopes: tuple[float, ...]


@dataclass(frozen=True)
class Test:
    """A row passes if its value is at most `threshold`, or among `categories`, or NULL while `null_passes`."""

    __test__ = False  # not for pytest to collect

    feature: int
    threshold: float | None = None
    categories: tuple[str, ...] = ()
    null_passes: bool = False


@dataclass(frozen=True)
class Leaf:
    values: tuple[float, ...]
    """The intercept of each output, or the class probabilities of a single classification tree."""
    ranges: tuple[tuple[int, float, float], ...] = ()
    """Inputs that this leaf holds in a narrower range than their own: input, low, high."""
    label: str | None = None
    probability: float | None = None
    support: float | None = None
    """Set on grafted leaves: the Laplace estimate of the evidence for `label`."""


@dataclass(frozen=True)
class Split:
    test: Test
    yes: "Branch"
    no: "Branch"


@dataclass(frozen=True)
class Branch:
    """A run of regression nodes over the same rows, and the split or the leaf that ends it."""

    rows: int
    steps: tuple[Step, ...]
    end: Split | Leaf


Route = tuple[tuple[Test, bool], ...]
"""The tests on the way to a node, each with its outcome."""


@dataclass(frozen=True)
class Term:
    input: int
    coefficients: tuple[float, ...]
    low: float
    high: float


@dataclass(frozen=True)
class Node:
    """One node, numbered from 1 in the order in which the tree is printed."""

    number: int
    parent: int | None
    rows: int
    route: Route
    content: Step | Split | Leaf
    steps: tuple[Step, ...] = field(repr=False)
    """The regression steps above it."""

    @property
    def kind(self) -> str:
        return {Step: "regression", Split: "split", Leaf: "leaf"}[type(self.content)]


def nodes_of(root: Branch, first: int = 1) -> Iterator[Node]:
    number = first - 1
    pending: list[tuple[Branch, int | None, Route, tuple[Step, ...]]] = [(root, None, (), ())]
    while pending:
        branch, parent, route, above = pending.pop()
        contents: list[Step | Split | Leaf] = [*branch.steps, branch.end]
        for place, content in enumerate(contents):
            number += 1
            yield Node(number, parent, branch.rows, route, content, above + branch.steps[:place])
            parent = number
        if isinstance(split := branch.end, Split):
            pending.append((split.no, parent, (*route, (split.test, False)), above + branch.steps))
            pending.append((split.yes, parent, (*route, (split.test, True)), above + branch.steps))


def leaves_of(root: Branch, first: int = 1) -> Iterator[tuple[Node, Leaf]]:
    return ((node, node.content) for node in nodes_of(root, first) if isinstance(node.content, Leaf))


def equation(steps: tuple[Step, ...], leaf: Leaf, inputs: tuple[Input, ...]) -> list[Term]:
    """The terms of a leaf: an input's global slope and its local corrections add up to one coefficient."""
    slopes: dict[int, tuple[float, ...]] = {}
    for step in steps:
        earlier = slopes.get(step.input)
        slopes[step.input] = tuple(map(sum, zip(earlier, step.slopes, strict=True))) if earlier else step.slopes
    ranges = {number: (low, high) for number, low, high in leaf.ranges}
    return [
        Term(number, total, *ranges.get(number, (inputs[number].low, inputs[number].high)))
        for number, total in slopes.items()
    ]
