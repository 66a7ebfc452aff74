"""A whole mined model."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from murena.model.features import Feature
from murena.model.options import Options
from murena.model.schema import Column
from murena.model.scope import Scope
from murena.model.tree import Branch, Input, Leaf, Node, Split, Step, nodes_of


@dataclass(frozen=True)
class Profile:
    """A feature as training saw it."""

    importance: float
    """Its share of what the model explains."""
    edges: tuple[float, ...] = ()
    categories: tuple[str, ...] = ()
    shares: tuple[float, ...] = ()
    """Of the rows: NULL first, then one share for each bin (up to an edge) or category, then the rest."""
    effects: tuple[float, ...] = ()
    """For the same bins, the mean of its share of the (first output's) prediction. Ensembles only."""


@dataclass(frozen=True)
class Validation:
    """Errors on held-out rows."""

    method: str
    rows: int
    scores: dict[str, float] = field(hash=False)
    baseline: dict[str, float] = field(hash=False)
    """The same scores for the plain mean, or for the commonest class."""
    confusion: tuple[tuple[int, ...], ...] = ()
    """Rows by true class, then by predicted class."""
    calibration: tuple[tuple[float, float, float, float], ...] = ()
    """For groups of rows with similar predictions: rows, mean prediction, mean target, and its deviation."""


@dataclass(frozen=True)
class Model:
    options: Options
    scope: Scope
    rows: int
    features: tuple[Feature, ...]
    profiles: tuple[Profile, ...]
    inputs: tuple[Input, ...]
    trees: tuple[Branch, ...]
    validation: Validation
    boosted: bool = False
    """The trees' outputs add up. For classes the probabilities are their softmax."""
    bounds: tuple[float, float] | None = None
    """Regression: the target's range, in which the prediction is held."""
    interval: Branch | None = None
    """Regression: a tree whose leaves hold the offsets from the prediction to `lower` and `upper`."""
    classes: tuple[str, ...] = ()
    hierarchy: tuple[tuple[str, str | None], ...] = ()
    """Each label with its parent."""
    notes: tuple[str, ...] = ()

    @property
    def task(self) -> str:
        return "classification" if self.classes else "regression"

    def nodes(self) -> Iterator[tuple[int, Node]]:
        """Every node with its tree, counted from 1. Node numbers run on from one tree to the next."""
        first = 1
        for tree, root in enumerate(self.trees, 1):
            for node in nodes_of(root, first):
                first = node.number + 1
                yield tree, node

    @cached_property
    def leaves(self) -> int:
        return sum(isinstance(node.content, Leaf) for _, node in self.nodes())

    @cached_property
    def terms(self) -> int:
        return sum(isinstance(node.content, Step) for _, node in self.nodes())

    def features_in(self, root: Branch) -> list[int]:
        """The features that a tree tests or regresses on."""
        used = set()
        for node in nodes_of(root):
            if isinstance(node.content, Split):
                used.add(node.content.test.feature)
            elif isinstance(node.content, Step):
                used.add(self.inputs[node.content.input].feature)
        return sorted(used)

    def columns(self) -> set[Column]:
        """Every column that scoring reads."""
        return set().union(*self.scope.reads(self.features).values())
