"""BOAT as a source of sums: exact answers from a ledger, and a scan only where the ledger fails.

The sample decides which sums are gathered, and so how many scans are needed. It never enters an answer.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import and_, or_

import numpy as np

from murena.learn.design import Design, Floats
from murena.learn.guessing import Guess
from murena.learn.ledger import Cell, Ledger, Shortlist, divided
from murena.learn.memory import MemoryRows
from murena.learn.spill import Spill
from murena.learn.sums import FOLD, Cut, Gram, Histogram, Region, ints, totals

BUDGET = 256 << 20
"""Bytes of tallies. The rows of cells beyond it are held in the spill."""

RESERVE = 512 << 20
"""Bytes. A table this small is copied to a temporary file by the first scan, and needs no second.

It is in such tables that chance still sways the shortlists, so that guesses often fail.
"""

_MOST_READS = 3
_BATCH_BYTES = 8 << 20

Scan = Callable[[Sequence[Region]], Iterator[MemoryRows]]
"""Gives the rows of some cells, in chunks."""


@dataclass(frozen=True)
class Effort:
    scans: int
    rows: int
    """Read by all scans together."""
    confirmed: int
    rebuilt: int
    """Nodes at and below a failure. Both count the trees as grown, the validation trees included."""


class Boat:
    """`parts` are the held-out parts. A failed cell of at most `few` rows is held whole."""

    def __init__(
        self,
        ledger: Ledger,
        spill: Spill,
        reserve: Spill,
        scan: Scan,
        guess: Callable[[Region], list[Guess]],
        parts: Sequence[Cut],
        few: int,
    ) -> None:
        self._ledger, self._spill, self._scan, self._guess = ledger, spill, scan, guess
        self._parts, self._few = parts, few
        self._reserve, self._has_reserve = reserve, False
        self._asked: dict[Region, Shortlist] = {}
        self._nodes: set[Region] = set()
        self._failed: set[Region] = set()
        self._scans = self._rows = 0

    @property
    def design(self) -> Design:
        return self._ledger.design

    def sums(self, requests: Sequence[Gram | Histogram]) -> list[Floats]:
        failures: dict[Cell, dict[Region, Shortlist]] = {}
        for request in requests:
            region, is_child = request.region, self._note_nodes(request)
            needed = self._asked.get(region, Shortlist()) | Shortlist.needed_by(request, self.design)
            self._asked[region] = needed
            for cell in self._ledger.failing(region, needed):
                failures.setdefault(cell, {})[region] = needed
                if cell.tally:
                    self._failed.add(region[:-1] if is_child else region)
        if failures:
            self._repair(failures)
        return self._answers(requests)

    def effort(self) -> Effort:
        rebuilt = sum(any(node[:depth] in self._failed for depth in range(len(node) + 1)) for node in self._nodes)
        return Effort(self._scans, self._rows, len(self._nodes) - rebuilt, rebuilt)

    def settled(self, room: int) -> Iterator[Cell]:
        """The fewest cells that answer all that was asked, with no held rows. The largest share `room` bytes."""
        parts = dict(divided(self.design, (), self._asked))
        if any(self._ledger.failing(region, needed) for region, needed in parts.items()):
            # Rare, after grafting: some cell lies across two parts, and so nothing is worth keeping.
            yield Cell((), sum(cell.count for cell in self._ledger.cells))
            return
        counts = self._answers([totals(region, [], []) for region in parts])
        cells = [Cell(region, round(count.item())) for region, count in zip(parts, counts, strict=True)]
        batch: dict[Cell, Shortlist] = {}
        room = min(room, BUDGET)
        for cell in sorted(cells, key=lambda cell: -cell.count):
            shortlist = self._worth_keeping(cell.region, parts[cell.region])
            if not cell.count or shortlist.size(self.design) > room:
                yield cell
                continue
            room -= shortlist.size(self.design)
            batch[cell] = shortlist
            if sum(each.size(self.design) for each in batch.values()) > _BATCH_BYTES:
                yield from self._tallied(batch)
                batch = {}
        yield from self._tallied(batch)

    def _note_nodes(self, request: Gram | Histogram) -> bool:
        """The grower asks for the Gram matrix of each root, and of one child of each split. Says if it is a child."""
        region = request.region
        if not isinstance(request, Gram) or (region and region[0] in self._parts):
            return False
        self._nodes.add(region)
        if is_child := bool(region) and region[-1].variable != FOLD:
            self._nodes.add((*region[:-1], region[-1].opposite()))
        return is_child

    def _answers(self, requests: Sequence[Gram | Histogram]) -> list[Floats]:
        answers = [self._ledger.answer(request) for request in requests]
        held = [
            number
            for number, request in enumerate(requests)
            if any(cell.is_held for cell, _ in self._ledger.touching(request.region))
        ]
        self._spill.add_sums([requests[number] for number in held], [answers[number] for number in held])
        return answers

    def _repair(self, failures: dict[Cell, dict[Region, Shortlist]]) -> None:
        """One scan reads the failed cells, into finer cells that follow the cuts now known and the guesses below."""
        plans = [(cell, plan) for cell, asked in failures.items() for plan in self._plan(cell, asked)]
        self._ledger.exchange(list(failures), [])
        for cell in failures:
            cell.tally = None
        room, cells = BUDGET - self._ledger.size, []
        for old, plan in sorted(plans, key=lambda each: -each[1].share):
            shortlist = plan.shortlist and plan.shortlist.widened(self.design)
            cells.append(Cell(plan.region, is_held=True, reads=old.reads + 1))
            if shortlist and shortlist.size(self.design) <= room:
                room -= shortlist.size(self.design)
                cells[-1].tally, cells[-1].is_held = self._ledger.blank(shortlist), False
        self._ledger.exchange([], cells)
        for rows in self._reserve.chunks() if self._has_reserve else self._scanned(list(failures)):
            self._ledger.add(rows, cells)
            self._spill.add(
                rows, np.concatenate([ints([]), *(rows.rows(each.region) for each in cells if each.is_held)])
            )

    def _scanned(self, cells: Sequence[Cell]) -> Iterator[MemoryRows]:
        self._scans += 1
        self._has_reserve = not cells[0].region and self._few < cells[0].count <= RESERVE / self._reserve.row_size
        for rows in self._scan([cell.region for cell in cells]):
            self._rows += len(rows.table)
            if self._has_reserve:
                self._reserve.add(rows, rows.rows(()))
            yield rows

    def _plan(self, cell: Cell, asked: dict[Region, Shortlist]) -> Iterator[Guess]:
        if self._has_reserve or cell.count <= self._few or cell.reads + 1 >= _MOST_READS:
            yield Guess(cell.region, None, 0.0)
            return
        needed = reduce(or_, asked.values(), cell.tally.shortlist if cell.tally else Shortlist())
        folds: dict[Region, Shortlist] = {(part,): Shortlist() for part in self._parts}
        for region, _ in divided(self.design, cell.region, {_in_any_fold(each): needed for each in asked}):
            # The trees of all training parts are alike, so that one guess serves them all.
            common = _in_any_fold(region)
            for each in self._guess(common):
                shortlist = each.shortlist and each.shortlist | needed
                below = (*region, *each.region[len(common) :])
                for part, _ in divided(self.design, below, folds if shortlist else {}):
                    yield replace(each, region=part, shortlist=shortlist)

    def _worth_keeping(self, region: Region, needed: Shortlist) -> Shortlist:
        """All that the region's tallies have, as a margin for the next update, unless that is much more than needed."""
        wide = needed.widened(self.design)
        kept = reduce(and_, [tally.shortlist for tally in self._ledger.tallies(region)] or [wide])
        return kept if kept.size(self.design) <= 2 * wide.size(self.design) else kept & wide

    def _tallied(self, batch: dict[Cell, Shortlist]) -> list[Cell]:
        cells = [self._ledger.merged(cell.region, shortlist) for cell, shortlist in batch.items()]
        for rows in self._spill.chunks() if cells else ():
            self._ledger.add(rows, cells)
        return cells


def _in_any_fold(region: Region) -> Region:
    return tuple(cut for cut in region if cut.variable != FOLD)
