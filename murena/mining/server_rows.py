"""Sums that PostgreSQL adds up, from a feature table and its residual views. No row leaves the server."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from murena.compile.sums import Relation
from murena.database.connection import Session
from murena.learn.design import Design, Floats, Ints
from murena.learn.sums import Gram, Histogram, Piece, Region, ints, pair_places, upper_pairs

_SUMS = 400  # in one query: planning time grows with the square of their number


@dataclass(frozen=True, eq=False)
class ResidualView:
    lines: Piece
    """Its rows, and what has been taken out of their target."""
    relation: Relation
    variables: frozenset[int]


@dataclass(frozen=True, eq=False)
class ServerRows:
    session: Session
    relation: Relation
    views: list[ResidualView] = field(default_factory=list)
    on_lines: Callable[["ServerRows", Piece], None] | None = None
    """Told of each node's regression steps, so that it can add a view for them."""

    @property
    def design(self) -> Design:
        return self.relation.design

    def redesigned(self, design: Design) -> "ServerRows":
        return replace(self, relation=replace(self.relation, design=design))

    def sums(self, requests: Sequence[Gram | Histogram]) -> list[Floats]:
        return [self._gram(request) if isinstance(request, Gram) else self._histogram(request) for request in requests]

    def ranges(self, requests: Sequence[Gram]) -> list[Floats]:
        found = []
        for request in requests:
            view = self.view_for(request.region, request.columns)
            relation, region = self.reading(view, request.region)
            found.append(np.array(self.session.value(relation.ranges(region, request.columns)), np.float64))
        return found

    def errors(self, pieces: Sequence[Piece], bounds: tuple[float, float], edges: tuple[float, ...]) -> "ServerRows":
        return ServerRows(self.session, self.relation.errors(pieces, bounds, edges))

    def weighted(self, pieces: Sequence[Piece], floor: float) -> "ServerRows":
        return ServerRows(self.session, self.relation.weighted(pieces, floor))

    def view_for(self, region: Region, columns: Ints, by: Sequence[int] = ()) -> ResidualView | None:
        """The smallest view that holds these rows and all that is asked of them."""
        needed = {self.design.variable_of(each) for each in columns.tolist() if 0 < each < self.design.first_output}
        fitting = [
            view
            for view in self.views
            if region[: len(view.lines.region)] == view.lines.region
            and view.variables >= needed | {*by, *(cut.variable for cut in region[len(view.lines.region) :])}
        ]
        return max(fitting, key=lambda view: len(view.lines.region), default=None)

    def in_view(self, view: ResidualView | None, columns: Ints) -> tuple[Ints, Floats]:
        """Columns of the view, and the asked columns as weights on them: the target is the residual plus the lines."""
        target = self.design.first_output
        if view is None or target not in columns:
            return columns, np.eye(len(columns))
        wider = np.union1d(columns, view.lines.columns)
        weights = np.zeros((len(columns), len(wider)))
        weights[np.arange(len(columns)), np.searchsorted(wider, columns)] = 1.0
        weights[np.flatnonzero(columns == target)[0], np.searchsorted(wider, view.lines.columns)] += view.lines.weights[
            :, 0
        ]
        return wider, weights

    def reading(self, view: ResidualView | None, region: Region) -> tuple[Relation, Region]:
        return (view.relation, region[len(view.lines.region) :]) if view else (self.relation, region)

    def _gram(self, request: Gram) -> Floats:
        count = len(request.columns)
        if request.first is not None:
            pairs = np.array([(row, column) for row in range(count) for column in [*range(request.first), row]])
            return self._add(self.relation, request.region, ints([]), request.columns, None, pairs, 1).reshape(
                count, -1
            )
        view = self.view_for(request.region, request.columns)
        columns, weights = self.in_view(view, request.columns)
        pairs = upper_pairs(len(columns))
        # Two different classes never meet in one row.
        needed = (columns[pairs[:, 0]] < self.design.first_output) | (pairs[:, 0] == pairs[:, 1])
        upper = np.zeros(len(pairs))
        upper[needed] = self._add(*self.reading(view, request.region), ints([]), columns, None, pairs[needed], 1)[0, 0]
        return weights @ upper[pair_places(len(columns))] @ weights.T

    def _histogram(self, request: Histogram) -> Floats:
        if request.lines and self.on_lines:
            self.on_lines(self, request.lines)
        view = self.view_for(request.region, request.columns, request.by.tolist())
        columns, weights = self.in_view(view, request.columns)
        asked = replace(request, columns=columns, forms=request.forms @ weights)
        relation, region = self.reading(view, request.region)
        return self._add(relation, region, asked.by, columns, asked.forms, asked.pairs, request.bins(self.design))

    def _add(
        self, relation: Relation, region: Region, by: Ints, columns: Ints, forms: Floats | None, pairs: Ints, bins: int
    ) -> Floats:
        sums = np.zeros((max(len(by), 1), bins, len(pairs)))
        for start in range(0, len(pairs), _SUMS):
            sql = relation.sums(region, by, columns, forms, pairs[start : start + _SUMS])
            for place, number, found in self.session.rows(sql):
                sums[place - 1, number, start : start + _SUMS] = found
        return sums
