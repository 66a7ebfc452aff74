"""Class labels that form a tree: the entropy to grow by, and the level at which a leaf answers."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from murena.errors import DataError

Floats = NDArray[np.float64]

DEPTH_LIMIT = 32


@dataclass(frozen=True)
class Hierarchy:
    """Hierarchical entropy of class counts c is -sum(weights * p * log(p)), with p = c @ membership / c.sum()."""

    classes: tuple[str, ...]  # the labels seen in training, in the order of their counts; inner labels too
    paths: Mapping[str, tuple[str, ...]]  # for every label, the labels from its root down to itself
    plain: float = 0.0  # the share of the entropy that is the classes' own, whatever their places

    @classmethod
    def from_pairs(cls, pairs: Iterable[tuple[str, str | None]], classes: Sequence[str]) -> Self:
        """From the (label, parent) rows of a table. A parent without a row of its own is a root."""
        parents: dict[str, str | None] = {}
        for label, parent in pairs:
            if parents.setdefault(label, parent) != parent:
                first, second = ("NULL" if name is None else repr(name) for name in (parents[label], parent))
                raise DataError(f"The label {label!r} has two parents, {first} and {second}. Keep one of its rows.")
        paths: dict[str, tuple[str, ...]] = {}
        for label in parents:
            _trace(label, parents, paths)
        for label in classes:
            if label not in paths:
                raise DataError(f"The class {label!r} is not in the hierarchy. Add a row for it.")
        return cls(tuple(classes), paths)

    @classmethod
    def flat(cls, classes: Sequence[str]) -> Self:
        """Unrelated classes: the entropy is the plain one, and the answer is the first commonest class."""
        return cls(tuple(classes), {label: (label,) for label in classes})

    def __hash__(self) -> int:
        return hash(self.classes)

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(self.paths)

    def ancestors(self, label: str) -> tuple[str, ...]:
        """The labels above this one, from its root down."""
        return self.paths[label][:-1]

    def depth(self, label: str) -> int:
        """1 for a root."""
        return len(self.paths[label])

    def credit(self, answer: str, truth: str) -> float:
        """The share of the true label's path that an answer gives; 0 for a wrong one."""
        return self.depth(answer) / self.depth(truth) if answer in self.paths[truth] else 0.0

    @property
    def membership(self) -> Floats:
        """[class, group]: 1 where the class belongs to the group. A group is a label at one or more levels."""
        return self._groups[0]

    @cached_property
    def weights(self) -> Floats:
        """[group]: the summed weights of its levels. Upper levels weigh more, and all levels add up to 1."""
        is_class = np.where(self.membership.sum(axis=0) == 1, 1.0, 0.0)
        return (1 - self.plain) * self._groups[1] + self.plain * is_class

    def answer(self, counts: ArrayLike) -> tuple[str, float]:
        """The label with the highest expected credit, the deeper of equals, and the chance that it is right.

        Expected credit is accuracy times precision, with precision measured against each true label's own depth.
        So a shallow bottom label is as precise as a deep one.
        """
        shares = np.asarray(counts, dtype=np.float64)
        shares = shares / shares.sum()
        labels, best = self._answers[0], self._best(shares)
        covered = [labels[best] in self.paths[label] for label in self.classes]
        return labels[best], min(float(shares[covered].sum()), 1.0)

    def earned(self, shares: Floats, counts: Floats) -> float:
        """The credit that the answer for these shares gets from rows with these class counts."""
        return float(self._answers[1][self._best(shares)] @ counts)

    def _best(self, shares: Floats) -> int:
        scores = self._answers[1] @ shares
        return int(np.argmax(scores >= scores.max() * (1 - 1e-12)))

    @cached_property
    def is_flat(self) -> bool:
        return all(self.depth(label) == 1 for label in self.classes)

    @cached_property
    def _sole_root(self) -> str | None:
        roots = {path[0] for path in self.paths.values()}
        return roots.pop() if len(roots) == 1 else None

    @cached_property
    def _groups(self) -> tuple[Floats, Floats]:
        # The top level, a sole root or the virtual one above several, tells nothing and has no weight.
        paths = [self.paths[label][self._sole_root is not None :] for label in self.classes]
        levels = max(1, *map(len, paths))
        weights: defaultdict[tuple[int, ...], float] = defaultdict(float)
        for level in range(levels):
            # A path that has ended stays as it is, so an inner class stands apart from the labels under it.
            groups = defaultdict(list)
            for index, path in enumerate(paths):
                groups[path[: level + 1]].append(index)
            for members in groups.values():
                weights[tuple(members)] += 2 * (levels - level) / (levels * (levels + 1))
        membership = np.zeros((len(paths), len(weights)))
        for column, group in enumerate(weights):
            membership[group, column] = 1
        return membership, np.array(list(weights.values()))

    @cached_property
    def _answers(self) -> tuple[list[str], Floats]:
        """The labels at or above a class, deepest first, and their credits[label, class]."""
        reachable = dict.fromkeys(label for truth in self.classes for label in self.paths[truth])
        rows = {label: row for row, label in enumerate(sorted(reachable, key=self.depth, reverse=True))}
        credits = np.zeros((len(rows), len(self.classes)))
        for column, truth in enumerate(self.classes):
            for label in self.paths[truth]:
                if label == truth or label != self._sole_root:  # always right, so it would win by saying nothing
                    credits[rows[label], column] = self.credit(label, truth)
        return list(rows), credits


def _trace(start: str, parents: Mapping[str, str | None], paths: dict[str, tuple[str, ...]]) -> None:
    """Add the paths of a label and of its ancestors."""
    climbed: dict[str, None] = {}
    label: str | None = start
    while label is not None and label not in paths:
        if label in climbed:
            cycle = list(climbed)[list(climbed).index(label) :]
            shown = [*map(repr, cycle[:8]), *["..."] * (len(cycle) > 8), repr(label)]
            raise DataError(f"The hierarchy has a cycle: {' -> '.join(shown)}. Set one of these parents to NULL.")
        climbed[label] = None
        label = parents.get(label)
    path = () if label is None else paths[label]
    for label in reversed(climbed):
        path = paths[label] = (*path, label)
        if len(path) > DEPTH_LIMIT:
            raise DataError(f"The label {label!r} lies deeper than {DEPTH_LIMIT} levels. Flatten the hierarchy.")
