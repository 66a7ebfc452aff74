"""The one grower. A criterion decides each node; the grower gathers its questions into batches for the source."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from murena.learn.design import Design, Floats, Ints
from murena.learn.kernels.cuts import completed
from murena.learn.sums import Cut, Gram, Histogram, Region, Source

MAX_DEPTH = 40
_WAVE = 0.25  # offers within this share of a tree's best are taken together, so that few scans are needed


@dataclass(eq=False)
class Sprout:
    """A growing node: its regression steps, and then a cut or nothing."""

    region: Region
    gram: Floats
    """Over the criterion's columns."""
    steps: list[int] = field(default_factory=list)
    """Columns, in the order in which they were taken."""
    children: "tuple[Sprout, Sprout] | None" = None
    toll: float = 0.0
    """The part of its cut's gain that is put down to the number of cuts tried."""
    noise: float = 0.0
    """The residual variance of one output after its steps."""
    transform: Floats | None = None
    """The variables as they reach this node, as rows of weights on the criterion's columns."""

    @property
    def count(self) -> float:
        return float(self.gram[0, 0])

    @property
    def cut(self) -> Cut:
        assert self.children
        return self.children[0].region[-1]

    def walk(self) -> Iterator["Sprout"]:
        yield self
        for child in self.children or ():
            yield from child.walk()

    def leaves(self) -> list["Sprout"]:
        return [sprout for sprout in self.walk() if not sprout.children]

    def variables(self, design: Design) -> list[int]:
        """Those that it and the nodes below it test or regress on."""
        lines = {design.variable_of(column) for sprout in self.walk() for column in sprout.steps}
        return sorted(lines | {sprout.cut.variable for sprout in self.walk() if sprout.children})


@dataclass(frozen=True, eq=False)
class Offer:
    cut: Cut
    yes_is_smaller: bool
    gain: float
    toll: float
    transform: Floats | None = None


Decision = Generator[Histogram, Floats, Offer | None]


class Criterion(Protocol):
    columns: Ints
    gram_rows: int
    """How many rows of a node's Gram matrix it reads."""

    def decide(self, sprout: Sprout, root: Sprout, may_split: bool) -> Decision:
        """Set the node's steps, ask for any histograms, and return its best split."""


def grow(source: Source, criterion: Criterion, regions: Sequence[Region], max_leaves: int) -> list[Sprout]:
    """One tree for each region, best splits first."""
    grams = source.sums([Gram(region, criterion.columns) for region in regions])
    roots = [Sprout(region, gram[: criterion.gram_rows].copy()) for region, gram in zip(regions, grams, strict=True)]
    room = dict.fromkeys(roots, max_leaves - 1)
    offers: dict[Sprout, list[tuple[Sprout, Offer]]] = {root: [] for root in roots}
    fresh = [(root, root) for root in roots if root.count]
    while fresh:
        decisions = [criterion.decide(sprout, root, room[root] > 0) for sprout, root in fresh]
        for (sprout, root), offer in zip(fresh, _answer(source, decisions), strict=True):
            if offer:
                offers[root].append((sprout, offer))
        taken = []
        for root, pending in offers.items():
            pending.sort(key=lambda entry: -np.float32(entry[1].gain))
            count = min(sum(offer.gain >= _WAVE * pending[0][1].gain for _, offer in pending), -(-room[root] // 2))
            taken += [(sprout, offer, root) for sprout, offer in pending[:count]]
            room[root] -= count
            del pending[:count]
        _split(source, criterion, [(sprout, offer) for sprout, offer, _ in taken])
        fresh = [(child, root) for sprout, _, root in taken for child in sprout.children or ()]
    return roots


def cut_from(design: Design, variable: int, side: NDArray[np.bool_], counts: Floats) -> tuple[Cut, bool]:
    """A cut from one side of a division of the occupied bins, and whether it holds the fewer rows."""
    holds, is_smaller = completed(side, counts.copy(), design.n_bins[variable], design.is_category[variable])
    return Cut(variable, int.from_bytes(np.packbits(holds, bitorder="little").tobytes(), "little")), is_smaller


def _answer(source: Source, decisions: list[Decision]) -> list[Offer | None]:
    offers: list[Offer | None] = [None] * len(decisions)
    answers: dict[int, Floats | None] = dict.fromkeys(range(len(decisions)))
    while answers:
        requests = {}
        for number, answer in answers.items():
            try:
                requests[number] = next(decisions[number]) if answer is None else decisions[number].send(answer)
            except StopIteration as stop:
                offers[number] = stop.value
        answers = dict(zip(requests, source.sums(list(requests.values())), strict=True)) if requests else {}
    return offers


def _split(source: Source, criterion: Criterion, taken: list[tuple[Sprout, Offer]]) -> None:
    """Only the smaller child is added up; its sibling is the difference."""
    regions = [((*sprout.region, offer.cut), (*sprout.region, offer.cut.opposite())) for sprout, offer in taken]
    smaller = [yes if offer.yes_is_smaller else no for (yes, no), (_, offer) in zip(regions, taken, strict=True)]
    grams = source.sums([Gram(region, criterion.columns) for region in smaller]) if taken else []
    for (sprout, offer), (yes, no), gram in zip(taken, regions, grams, strict=True):
        gram = gram[: criterion.gram_rows].copy()
        first, second = (gram, sprout.gram - gram) if offer.yes_is_smaller else (sprout.gram - gram, gram)
        sprout.children = (Sprout(yes, first, transform=offer.transform), Sprout(no, second, transform=offer.transform))
        sprout.toll = offer.toll
