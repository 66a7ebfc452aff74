"""Boosted model trees, from the same grower and fitter, on rows that the driver holds."""

from dataclasses import replace

import numpy as np

from murena.learn.design import Design, Floats, Ints
from murena.learn.fitting import Fit, Terms
from murena.learn.grower import grow
from murena.learn.memory import MemoryRows
from murena.learn.smoti import Rules, Smoti
from murena.learn.sums import Piece, best_first, ints

RULES = Rules(
    step_charge=3.0, least_cases=0.0, split_charge=0.0, least_gain=0.0, least_leaf=2.0, most_steps=8,
    child_lines=2, line_shortlist=4, split_shortlist=2, look_ahead=0, tried_cuts=16,
)  # fmt: skip
# A class tree's weights gather on a few hard rows, which lines overfit and small leaves can isolate.
CLASS_RULES = replace(RULES, step_charge=6.0, most_steps=2)
ROW_SHARE = 0.75
VARIABLE_SHARE, FEWEST_VARIABLES, MOST_VARIABLES = 0.6, 6, 60
LINES, FEWEST_LINES, SLOPES = 16, 4, 36
"""Regressors that one tree may use: fewer with many classes, each of which has its own slope on each."""
LEAST_RIDGE, MOST_RIDGE, ROWS_A_RIDGE, CLASS_RIDGE = 6.0, 100.0, 250, 4.0
FEWEST_LEAVES, FEWEST_CLASS_LEAVES, MOST_LEAVES, ROWS_A_LEAF = 16, 12, 24, 100
FEWEST_CUTS, ROWS_A_CUT = 2, 300
_ROWS_A_CHARGE, _MOST_CHARGE = 2000, 10.0
_LARGE = 200_000  # values times outputs, above which a narrower look at each node does as well
_GUIDE_TREES = 16
_MOST_CLASSES_FOR_LINES = 12
_SHARPNESS = 0.2  # of the typical error: under absolute loss, smaller errors count as squares
_MEDIAN_STRIDE = 2.0  # a fit that is weighted by inverse errors stops well short of the median
_GREATEST_PULL = 4.0  # in log-odds: a badly predicted row must not decide a tree by itself


class Booster:
    """Adds one tree at a time, learning from some rows and variables and keeping the scores of all rows."""

    def __init__(
        self, rows: MemoryRows, train: Ints, variables: range, loss: str, rate: float, leaves: int | None, seed: int
    ) -> None:
        self._variables, self._columns = ints(variables), ints(rows.design.columns_of(variables))
        self._rows, self._train, self._loss, self._rate = rows, train, loss, rate
        self._random = np.random.default_rng(seed)
        self._rules, self._ridge, usual_leaves = _settings(rows.design, len(train), len(variables))
        self._leaves = leaves or usual_leaves
        self._truth = rows.table[:, rows.design.first_output :]
        known = self._truth[train]
        if rows.design.classes:
            self._start = np.log((known.sum(axis=0) + 0.5) / len(train))
        else:
            self._start = np.median(known, axis=0) if loss == "absolute" else known.mean(axis=0)
        self.scores = np.tile(self._start, (len(rows.table), 1))
        self.fits: list[Fit] = []

    def loss(self, rows: Ints) -> float:
        scores, truth = self.scores[rows], self._truth[rows]
        if self._rows.design.classes:  # the Brier score: log loss would stop at the first few confident mistakes
            scores = softmax(scores)
        return float((np.abs(truth - scores) ** (1 if self._loss == "absolute" else 2)).sum())

    def residuals(self) -> Floats:
        return self._truth - (softmax(self.scores) if self._rows.design.classes else self.scores)

    def add_tree(self) -> None:
        """Each tree works on a compact copy of some rows and a few regressors."""
        every, design = self._rows, self._rows.design
        size = max(int(ROW_SHARE * len(self._train)), 1)
        rows = np.sort(self._random.choice(self._train, size, replace=False))
        response, weights = self._response(rows)
        columns = ints([0, *self._lines(rows, response * weights[:, None])])
        narrow = replace(design, regressors=tuple(design.regressors[column - 1] for column in columns[1:]))
        table = np.hstack([every.block(rows, columns), response])
        source = MemoryRows(narrow, table, every.bins[rows], weights / weights.mean(), ())
        criterion = Smoti(narrow, self._rules, self._some(self._variables).tolist(), range(1, len(columns)))
        (root,) = grow(source, criterion, [()], self._leaves)
        fit = Terms(root, criterion.columns, narrow).fit(self._ridge).scaled(self._rate)
        for sprout in root.walk():
            sprout.steps = columns[sprout.steps].tolist()
        pieces = [replace(piece, columns=columns[piece.columns]) for piece in fit.pieces]
        self.scores += every.within(np.arange(len(every.table))).predict(pieces)
        self.fits.append(replace(fit, pieces=pieces if self.fits else [self._started(piece) for piece in pieces]))

    def _response(self, rows: Ints) -> tuple[Floats, Floats]:
        """What the next tree should predict, and each row's weight: one Newton step on the loss."""
        scores, truth = self.scores[rows], self._truth[rows]
        if self._rows.design.classes:
            shares = softmax(scores)
            pull = truth - shares
            weights = np.maximum(2 * (shares * (1 - shares)).max(axis=1), np.abs(pull).max(axis=1) / _GREATEST_PULL)
            return pull / (weights[:, None] + 1e-9), weights + 1e-9
        residuals = truth - scores
        if self._loss == "squared":
            return residuals, np.ones(len(rows))
        sizes = np.abs(residuals[:, 0])
        floor = _SHARPNESS * (float(np.median(sizes)) or float(sizes.mean()) or 1.0)
        return _MEDIAN_STRIDE * residuals, floor / np.maximum(sizes, floor)

    def _lines(self, rows: Ints, pulls: Floats) -> list[int]:
        """The few regressors that this tree may use: the likeliest of a random share."""
        if self._rows.design.classes > _MOST_CLASSES_FOR_LINES:
            return []
        columns = self._some(self._columns)
        most = int(np.clip(SLOPES // len(self._rows.design.outputs), FEWEST_LINES, LINES))
        if len(columns) > most:
            some = slice(None, None, 1 + len(rows) // 2000)
            block = self._rows.block(rows[some].copy(), columns)
            block -= block.mean(axis=0)
            columns = columns[
                best_first(((pulls[some].T @ block) ** 2).sum(axis=0) / (np.einsum("ij,ij->j", block, block) + 1))
            ]
        return sorted(columns[:most].tolist())

    def _some(self, items: Ints) -> Ints:
        count = int(np.clip(VARIABLE_SHARE * len(items), FEWEST_VARIABLES, MOST_VARIABLES))
        return np.sort(self._random.permutation(items)[:count])

    def _started(self, piece: Piece) -> Piece:
        weights = piece.weights.copy()
        weights[0] += self._start
        return replace(piece, weights=weights)


def _settings(design: Design, rows: int, variables: int) -> tuple[Rules, float, int]:
    """How a tree on so many rows is grown, its ridge, and its most leaves."""
    if design.classes:
        rules, ridge, fewest_leaves = CLASS_RULES, CLASS_RIDGE, FEWEST_CLASS_LEAVES
    else:
        # Among few rows the best cut is mostly luck, and trees that cut in different places add up to a smooth curve.
        rules = replace(RULES, tried_cuts=int(np.clip(rows // ROWS_A_CUT, FEWEST_CUTS, RULES.tried_cuts)))
        ridge, fewest_leaves = float(np.clip(rows / ROWS_A_RIDGE, LEAST_RIDGE, MOST_RIDGE)), FEWEST_LEAVES
    # Among many rows, a step that barely passes the test changes nothing, and would cost time in every query.
    rules = replace(rules, step_charge=max(rules.step_charge, min(rows / _ROWS_A_CHARGE, _MOST_CHARGE)))
    if rows * min(variables, MOST_VARIABLES) * len(design.outputs) > _LARGE:
        rules = replace(rules, line_shortlist=2, split_shortlist=1, child_lines=1, most_steps=min(rules.most_steps, 3))
    return rules, ridge, int(np.clip(rows // ROWS_A_LEAF, fewest_leaves, MOST_LEAVES))


def residual_rows(rows: MemoryRows, variables: range, seed: int) -> MemoryRows:
    """The same rows, whose outputs are what a small ensemble on these variables leaves unexplained."""
    booster = Booster(rows, rows.rows(()), variables, "squared", 0.25, None, seed)
    for _ in range(_GUIDE_TREES):
        booster.add_tree()
    return replace(rows, table=np.hstack([rows.table[:, : rows.design.first_output], booster.residuals()]))


def softmax(scores: Floats) -> Floats:
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    shares: Floats = odds / odds.sum(axis=1, keepdims=True)
    return shares
