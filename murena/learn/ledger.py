"""Raw sums over the cells of a partition of the rows.

No coefficient enters them, so they answer whatever the grower later asks of a region that is made of whole cells.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import and_

import numpy as np

from murena.learn.design import Design, Floats, Ints
from murena.learn.kernels.adding import add_products
from murena.learn.memory import MemoryRows, threads
from murena.learn.sums import FOLD, Cut, Gram, Histogram, Region, ints, upper_pairs
from murena.model.scope import BLOCKS

_FOLDS = (1 << BLOCKS + 1) - 2
_CHEAP = 4000  # products for each row, up to which keeping all of them costs less than a wrong shortlist does
_CANCELLED = 1e-6  # of a sum of squares: what is left after subtracting more has too few digits


@dataclass(frozen=True)
class Shortlist:
    """The products kept by bin: of every column with `lines`, for all variables; of all columns, for `splits`."""

    lines: frozenset[int] = frozenset([0])
    splits: frozenset[int] = frozenset()

    @classmethod
    def needed_by(cls, request: Gram | Histogram, design: Design) -> "Shortlist":
        if isinstance(request, Gram) or not len(request.by):
            return cls()
        varies = np.abs(request.forms) @ request.columns > 0
        seconds = request.pairs[varies[request.pairs[:, 0]], 1]
        if len(seconds) and len(request.by) < len(design.variables):
            return cls(splits=frozenset(request.by.tolist()))
        return cls(frozenset([0, *request.columns[request.forms[seconds].any(axis=0)].tolist()]))

    def __or__(self, other: "Shortlist") -> "Shortlist":
        return Shortlist(self.lines | other.lines, self.splits | other.splits)

    def __and__(self, other: "Shortlist") -> "Shortlist":
        return Shortlist(self.lines & other.lines, self.splits & other.splits)

    def __le__(self, other: "Shortlist") -> bool:
        return self.lines <= other.lines and self.splits <= other.splits

    def widened(self, design: Design) -> "Shortlist":
        """Everything, where that costs little more."""
        every = Shortlist(frozenset(range(design.outputs.stop)), frozenset(range(len(design.variables))))
        is_cheap = every._products(design) <= max(_CHEAP, 1.5 * self._products(design))
        return every if is_cheap and not design.classes else self

    def size(self, design: Design) -> int:
        """Of a tally, in bytes."""
        return 8 * (self._products(design) * _bins(design) + design.outputs.stop**2)

    def sheets(self, design: Design) -> list[tuple[Ints, Ints]]:
        """Variables, with the pairs of columns that are kept for them. The first pair of all is the count."""
        pairs = upper_pairs(design.outputs.stop)
        is_line = np.isin(pairs, list(self.lines)).any(axis=1)
        sheets = [(ints(range(len(design.variables))), pairs[is_line]), (ints(sorted(self.splits)), pairs[~is_line])]
        return [(by, kept) for by, kept in sheets if len(by) and len(kept)]

    def _products(self, design: Design) -> int:
        columns = design.outputs.stop
        others = (columns - len(self.lines)) * (columns - len(self.lines) + 1) // 2
        return len(design.variables) * (columns * (columns + 1) // 2 - others) + len(self.splits) * others


@dataclass(eq=False)
class Tally:
    shortlist: Shortlist
    gram: Floats
    """Over all columns."""
    sheets: list[Floats]
    """[variable, bin, pair] for each of the shortlist's sheets."""


@dataclass(eq=False)
class Cell:
    """A cell with no tally either has its rows held, or must be read before anything is asked of it."""

    region: Region
    count: float = 0.0
    tally: Tally | None = None
    is_held: bool = False
    reads: int = 0
    """How often this run has read its rows."""
    occupied: dict[int, int] = field(default_factory=dict)
    """For some variables, the bins that may have rows, as a mask."""


class Ledger:
    def __init__(self, design: Design, cells: Sequence[Cell]) -> None:
        self.design, self.cells = design, list(cells)
        self._touching: dict[Region, list[tuple[Cell, bool]]] = {}
        self._layouts: dict[Shortlist, list[tuple[Ints, Ints]]] = {}

    @property
    def size(self) -> int:
        return sum(cell.tally.shortlist.size(self.design) for cell in self.cells if cell.tally)

    def blank(self, shortlist: Shortlist) -> Tally:
        sheets = [np.zeros((len(by), _bins(self.design), len(pairs))) for by, pairs in self._layout(shortlist)]
        return Tally(shortlist, np.zeros((self.design.outputs.stop,) * 2), sheets)

    def exchange(self, old: Sequence[Cell], new: Sequence[Cell]) -> None:
        gone = set(old)
        self.cells = [*(cell for cell in self.cells if cell not in gone), *new]
        self._touching.clear()

    def add(self, rows: MemoryRows, cells: Sequence[Cell], sign: float = 1.0) -> None:
        """Add each row to its cell, or with a `sign` of -1 take it out."""
        weights, columns = np.full(len(rows.table), sign), ints(range(self.design.outputs.stop))
        forms = np.eye(len(columns))

        def add_to(cell: Cell, own: Ints) -> None:
            cell.count += sign * len(own)
            cell.occupied.clear()
            if not (tally := cell.tally):
                return
            block = rows.table[own]
            products = block.T @ block
            tally.gram += sign * products
            for (by, pairs), sums in zip(self._layout(tally.shortlist), tally.sheets, strict=True):
                add_products(rows.table, rows.bins, weights, own, by, columns, forms, pairs, sums)
            if sign < 0 and not self.design.classes and tally.gram[-1, -1] < _CANCELLED * products[-1, -1]:
                cell.tally = None if cell.count else self.blank(tally.shortlist)

        found = [(cell, own) for cell in cells if len(own := rows.rows(cell.region))]
        for task in [threads().submit(add_to, *each) for each in sorted(found, key=lambda each: -len(each[1]))]:
            task.result()
        self._touching.clear()

    def touching(self, region: Region) -> list[tuple[Cell, bool]]:
        """The cells that may have rows in the region, and whether all their rows are in it."""
        if region not in self._touching:
            if region:
                cut = region[-1]
                found = [
                    (cell, is_inside and not bins & ~cut.bins)
                    for cell, is_inside in self.touching(region[:-1])
                    if (bins := self._occupied(cell, cut.variable)) & cut.bins
                ]
            else:
                found = [(cell, True) for cell in self.cells if cell.count]
            self._touching[region] = found
        return self._touching[region]

    def failing(self, region: Region, needed: Shortlist) -> list[Cell]:
        """The cells that keep a request from being answered."""
        return [
            cell
            for cell, is_inside in self.touching(region)
            if not (cell.is_held or (is_inside and cell.tally and needed <= cell.tally.shortlist))
        ]

    def tallies(self, region: Region) -> list[Tally]:
        return [cell.tally for cell, _ in self.touching(region) if cell.tally]

    def answer(self, request: Gram | Histogram) -> Floats:
        """The tallies' part of the answer, for a request that no cell fails."""
        tallies, width = self.tallies(request.region), self.design.outputs.stop
        if isinstance(request, Gram) or not len(request.by):
            gram = sum((each.gram for each in tallies), np.zeros((width, width)))
            return _from_gram(request, gram[np.ix_(request.columns, request.columns)])
        forms = np.zeros((len(request.forms), width))
        np.add.at(forms.T, request.columns, request.forms.T)
        left, right = forms[request.pairs[:, 0]].T, forms[request.pairs[:, 1]].T
        bins = request.bins(self.design)
        sums = np.zeros((len(request.by), bins, len(request.pairs)))
        for tally in tallies:
            for (by, pairs), raw in zip(self._layout(tally.shortlist), tally.sheets, strict=True):
                first, second = pairs.T
                weights = left[first] * right[second] + (first != second)[:, None] * left[second] * right[first]
                for place, kept in zip(*np.nonzero(request.by[:, None] == by), strict=True):
                    # A bin that subtraction has emptied keeps rounding errors.
                    sums[place] += (raw[kept, :bins] @ weights) * (tally.sheets[0][by[kept], :bins, :1] > 0)
        return sums

    def merged(self, region: Region, shortlist: Shortlist) -> Cell:
        """One cell from the tallies in a region, all of which have the shortlist."""
        whole, width = self.blank(shortlist), self.design.outputs.stop
        for tally in self.tallies(region):
            whole.gram += tally.gram
            for (by, pairs), sums in zip(self._layout(shortlist), whole.sheets, strict=True):
                for (own_by, own_pairs), raw in zip(self._layout(tally.shortlist), tally.sheets, strict=True):
                    _, places, own_places = np.intersect1d(pairs @ (width, 1), own_pairs @ (width, 1), True, True)
                    for place, own in zip(*np.nonzero(by[:, None] == own_by), strict=True):
                        sums[place][:, places] += raw[own][:, own_places]
        return Cell(region, float(whole.gram[0, 0]), whole)

    def _layout(self, shortlist: Shortlist) -> list[tuple[Ints, Ints]]:
        if shortlist not in self._layouts:
            self._layouts[shortlist] = shortlist.sheets(self.design)
        return self._layouts[shortlist]

    def _occupied(self, cell: Cell, variable: int) -> int:
        if variable not in cell.occupied:
            if cell.tally and variable != FOLD:
                counts = cell.tally.sheets[0][variable, :, 0]
                cell.occupied[variable] = sum(1 << place for place in np.flatnonzero(counts).tolist())
            else:
                cell.occupied[variable] = open_bins(self.design, cell.region, variable)
        return cell.occupied[variable]


def open_bins(design: Design, region: Region, variable: int) -> int:
    every = _FOLDS if variable == FOLD else (1 << design.variables[variable].n_bins) - 1
    return reduce(and_, (cut.bins for cut in region if cut.variable == variable), every)


def divided(design: Design, region: Region, asked: Mapping[Region, Shortlist]) -> Iterator[tuple[Region, Shortlist]]:
    """The parts of a region that no asked region divides, each with what was needed of the regions around it."""
    stack = [(region, Shortlist(), list(asked.items()))]
    while stack:
        region, needed, pending = stack.pop()
        bins = {each: open_bins(design, region, each) for each in {cut.variable for cuts, _ in pending for cut in cuts}}
        dividing = []
        for cuts, shortlist in pending:
            if all(bins[cut.variable] & cut.bins for cut in cuts):
                if left := tuple(cut for cut in cuts if bins[cut.variable] & ~cut.bins):
                    dividing.append((left, shortlist))
                else:
                    needed |= shortlist
        if dividing:
            cut: Cut = dividing[0][0][0]
            stack += [((*region, side), needed, dividing) for side in (cut.opposite(), cut)]
        else:
            yield region, needed


def _from_gram(request: Gram | Histogram, gram: Floats) -> Floats:
    if isinstance(request, Histogram):
        products: Floats = (request.forms @ gram @ request.forms.T)[request.pairs[:, 0], request.pairs[:, 1]]
        return products[None, None]
    return gram if request.first is None else np.column_stack([gram[:, : request.first], np.diagonal(gram)])


def _bins(design: Design) -> int:
    return int(design.n_bins.max(initial=1))
