"""Residual materialized views: a node's rows, with what the regression steps on its path leave of their target."""

from collections.abc import Sequence

import numpy as np

from murena.compile.features import feature_column, key_columns
from murena.compile.training import FOLD as FOLD_COLUMN
from murena.compile.training import RESIDUAL
from murena.learn.design import Floats, Ints
from murena.learn.grower import Sprout
from murena.learn.regression import Learnt
from murena.learn.sums import FOLD, Piece, ints
from murena.mining.server_rows import ResidualView, ServerRows
from murena.mining.workspace import VIEW, Workspace
from murena.model.scope import Scope

_DISK = 3.0  # times the feature table's
_ROWS = 1.6  # times the feature table's, which keeps the time to write them down as well
_LEAST_SHARE = 0.1  # of the rows; a smaller node is read quickly enough from the view above it
_SEARCH_DEPTH = 3
_PAGE = 8192


class ResidualViews:
    """Makes the views over one feature table, within their budget. `words` describes each feature."""

    def __init__(self, workspace: Workspace, scope: Scope, table: str, words: Sequence[str]) -> None:
        self._workspace, self._scope, self._table, self._words = workspace, scope, table, words
        self._made: list[str] = []

    def while_searching(self, rows: ServerRows, lines: Piece) -> None:
        """For `ServerRows.on_lines`: the nodes near the root get a view that the search below them reads."""
        if len(lines.region) <= _SEARCH_DEPTH and self._workspace.stores and self._has_room(1.0):
            self._add(rows, f"search_{len(self._made) + 1}", lines, range(len(rows.design.variables)))

    def clear(self, rows: ServerRows) -> None:
        while self._made:
            self._workspace.drop(self._made.pop())
        rows.views.clear()

    def for_tree(self, rows: ServerRows, learnt: Learnt) -> None:
        """One view for each run of regression nodes, larger nodes first."""
        root, written = learnt.fit.root, 0.0
        paths = dict(_path_lines(root, learnt, ints([0]), np.zeros(1)))
        numbers = dict(_node_numbers(root))
        for sprout in sorted((each for each in paths if each.steps), key=lambda each: -each.count):
            share = sprout.count / root.count
            if self._made and not (share >= _LEAST_SHARE and written + share <= _ROWS and self._has_room(share)):
                continue
            variables = {*map(rows.design.variable_of, paths[sprout].columns[1:]), *sprout.variables(rows.design)}
            self._add(rows, f"residuals_{numbers[sprout]}", paths[sprout], sorted(variables))
            written += share

    def _has_room(self, share: float) -> bool:
        used, table = sum(map(self._workspace.size, self._made)), self._workspace.size(self._table)
        return used + share * table + _PAGE <= _DISK * table

    def _add(self, rows: ServerRows, label: str, lines: Piece, variables: Sequence[int]) -> None:
        target = rows.design.first_output
        above = rows.view_for(lines.region, lines.columns, variables)
        # The new residual is the target less the lines, written in the columns of what it is read from.
        columns, weights = rows.in_view(above, np.append(lines.columns, target))
        residual = np.append(-lines.weights[:, 0], 1.0) @ weights
        relation, region = rows.reading(above, lines.region)
        kept = [*key_columns(self._scope), FOLD_COLUMN, *map(feature_column, variables)]
        comments = {feature_column(variable): self._words[variable] for variable in variables}
        comments[RESIDUAL] = "The target, less the regression steps down to this node as the search found them"
        view = self._workspace.keep(label, VIEW, relation.residuals(region, kept, columns, residual), comments)
        self._made.append(view)
        rows.views.append(ResidualView(lines, rows.relation.residual_view(view), frozenset([*variables, FOLD])))


def _path_lines(sprout: Sprout, learnt: Learnt, columns: Ints, weights: Floats) -> list[tuple[Sprout, Piece]]:
    """For each node, the steps on its path, with the constant that makes their mean residual zero there."""
    wider = np.union1d(columns, ints(sprout.steps))
    slopes = np.zeros(len(wider))
    slopes[np.searchsorted(wider, columns)] = weights
    slopes[np.searchsorted(wider, sprout.steps)] += learnt.fit.slopes[sprout][:, 0]
    means = sprout.gram[0] / sprout.count
    slopes[0] = means[-1] - slopes[1:] @ means[np.searchsorted(learnt.columns, wider[1:])]
    below = [entry for child in sprout.children or () for entry in _path_lines(child, learnt, wider, slopes)]
    return [(sprout, Piece(sprout.region, wider, slopes[:, None])), *below]


def _node_numbers(root: Sprout) -> list[tuple[Sprout, int]]:
    """The number that each node's last regression step will have in the model."""
    numbers, last = [], 0
    for sprout in root.walk():
        numbers.append((sprout, last + len(sprout.steps)))
        last += len(sprout.steps) + 1
    return numbers
