"""BOAT's sampling phase: the splits on which resamples agree, and what their nodes ask for."""

from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import and_, or_

import numpy as np

from murena.learn.design import Floats, Ints
from murena.learn.grower import Criterion, grow
from murena.learn.ledger import Shortlist
from murena.learn.memory import MemoryRows, members
from murena.learn.sums import Cut, Gram, Histogram, Region

_RESAMPLES = 7
_AGREEING = 6  # of those and the sample itself
_RECURRING = 3
_LEAST_ROWS = 40
_LIGHT_BIN = 0.03  # of a node's rows: such a bin beside an interval is held too


@dataclass(frozen=True)
class Guess:
    region: Region
    shortlist: Shortlist | None
    """None for an interval in which a split is expected to fall."""
    share: float
    """Of the sample."""


class _Noting:
    """A source that notes what is needed to answer it."""

    def __init__(self, rows: MemoryRows) -> None:
        self.design, self.needed, self._rows = rows.design, Shortlist(), rows

    def sums(self, requests: Sequence[Gram | Histogram]) -> list[Floats]:
        self.needed = reduce(or_, (Shortlist.needed_by(each, self.design) for each in requests), self.needed)
        return self._rows.sums(requests)


def guess(sample: MemoryRows, criterion: Criterion, region: Region, leaves: int, seed: int) -> list[Guess]:
    """A partition of the region into the likely leaves of its subtree, and the intervals between them."""
    random, total = np.random.default_rng(seed), max(len(sample.table), 1)
    pending, found = deque([(region, Shortlist())]), []
    while pending:
        region, shortlist = pending.popleft()
        rows, sides = sample.rows(region), None
        if len(rows) >= _LEAST_ROWS:
            resamples = [np.sort(random.choice(rows, len(rows) // 2)) for _ in range(_RESAMPLES)]
            cuts, needs = zip(*(_stump(sample, criterion, each) for each in (rows, *resamples)), strict=True)
            needed = needs[0] | _recurring(needs)
            sides = _agreed(sample, rows, [cut for cut in cuts if cut]) if leaves > 1 else None
            shortlist |= needed if sides else Shortlist(needed.lines)  # without agreement, the splits tried are noise
        if sides is None:
            found.append(Guess(region, shortlist, len(rows) / total))
            continue
        leaves -= 1
        surely, perhaps = sides
        pending.append(((*region, surely), shortlist))
        rest = (*region, surely.opposite())
        if perhaps != surely:
            found.append(Guess((*rest, perhaps), None, len(sample.rows((*rest, perhaps))) / total))
            rest = (*rest, perhaps.opposite())
        pending.append((rest, shortlist))
    return found


def _stump(sample: MemoryRows, criterion: Criterion, rows: Ints) -> tuple[Cut | None, Shortlist]:
    source = _Noting(MemoryRows(sample.design, sample.table[rows], sample.bins[rows], sample.weights[rows], ()))
    (root,) = grow(source, criterion, [()], 2)
    return root.cut if root.children else None, source.needed


def _recurring(needs: Sequence[Shortlist]) -> Shortlist:
    lines = Counter(line for each in needs for line in each.lines)
    splits = Counter(split for each in needs for split in each.splits)
    return Shortlist(
        *(frozenset(each for each, votes in found.items() if votes >= _RECURRING) for found in (lines, splits))
    )


def _agreed(sample: MemoryRows, rows: Ints, cuts: Sequence[Cut]) -> tuple[Cut, Cut] | None:
    """The bins that all agreeing cuts hold, and those that any of them does."""
    variable, votes = next(iter(Counter(cut.variable for cut in cuts).most_common(1)), (0, 0))
    if votes < _AGREEING:
        return None
    cuts = [cut for cut in cuts if cut.variable == variable]
    shares = np.bincount(sample.bins[rows, variable], minlength=256) / len(rows)
    if sample.design.is_category[variable]:
        # A subset and its complement are one split.
        cuts = [cut if shares @ (members(cut) == members(cuts[0])) >= 0.5 else cut.opposite() for cut in cuts]
    surely, perhaps = (reduce(join, (cut.bins for cut in cuts)) for join in (and_, or_))
    if not sample.design.is_category[variable] and surely > 1:
        last, following = surely.bit_length() - 1, perhaps.bit_length()
        surely ^= int(shares[last] < _LIGHT_BIN) << last
        perhaps |= int(shares[following] < _LIGHT_BIN) << following
    return Cut(variable, surely), Cut(variable, perhaps)
