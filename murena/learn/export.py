"""From the learner's bins and scaled columns to trees in the user's own values and units."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from murena.learn.classification import SMOOTHING, ClassTree
from murena.learn.design import Design, Floats
from murena.learn.fitting import Fit
from murena.learn.grower import Sprout
from murena.learn.hierarchy import Hierarchy
from murena.learn.sums import Cut, Gram, Rows, Source, ints, totals
from murena.model.tree import Branch, Input, Leaf, Split, Step, Test


def test_of(design: Design, cut: Cut) -> tuple[Test, bool]:
    """A test, and the outcome that the cut's rows have."""
    variable = design.variables[cut.variable]
    passes = not cut.has(variable.n_bins - 1)  # high values and unlisted categories always fail
    held = [place for place in range(1, variable.n_bins) if cut.has(place) == passes]
    test = Test(cut.variable, null_passes=cut.has(0) == passes)
    if variable.categories is not None:
        return replace(test, categories=tuple(sorted(variable.categories[place - 1] for place in held))), passes
    return replace(test, threshold=variable.edges[held[-1] - 1] if held else None), passes


class Exporter:
    """Numbers the variables and inputs that trees use, in the order in which they first appear."""

    def __init__(self, design: Design) -> None:
        self._design = design
        self.variables: dict[int, int] = {}
        self._inputs: dict[int, int] = {}
        self._ranges: dict[int, tuple[float, float]] = {}

    def model_tree(self, fit: Fit, rows: Rows, *, local_ranges: bool, recount: bool, adds: bool = False) -> Branch:
        """With `local_ranges`, a leaf holds each input within what was seen where its last step was taken.

        A fit on weighted rows, or on some of them, needs a `recount`.
        A tree that `adds` to an earlier one leaves the target's centre to that one.
        """
        design = self._design
        counts = [leaf.count for leaf in fit.root.leaves()]
        if recount:
            counts = [each.item() for each in rows.sums([totals(piece.region, [], []) for piece in fit.pieces])]
        leaves = zip(fit.pieces, counts, strict=True)
        stepping = [sprout for sprout in fit.root.walk() if sprout.steps and local_ranges]
        seen = dict(zip(stepping, rows.ranges([Gram(each.region, ints(each.steps)) for each in stepping]), strict=True))

        def convert(sprout: Sprout, ranges: dict[int, tuple[float, float]]) -> Branch:
            steps = tuple(
                Step(self._input(column), tuple((slopes * design.scale / design.regressors[column - 1].scale).tolist()))
                for column, slopes in zip(sprout.steps, fit.slopes[sprout], strict=True)
            )
            if sprout in seen:
                ranges = ranges | self._note_ranges(sprout.steps, seen[sprout])
            if sprout.children:
                yes, no = (convert(child, ranges) for child in sprout.children)
                return Branch(yes.rows + no.rows, steps, self._split(sprout.cut, yes, no))
            piece, count = next(leaves)
            regressors = [design.regressors[column - 1] for column in piece.columns[1:]]
            origin = np.array([1.0, *(-regressor.centre / regressor.scale for regressor in regressors)])
            intercepts = (0.0 if adds else design.centre) + design.scale * (origin @ piece.weights)
            held = tuple((self._inputs[column], *bounds) for column, bounds in ranges.items())
            return Branch(round(count), steps, Leaf(tuple(intercepts.tolist()), held))

        return convert(fit.root, {})

    def class_tree(self, tree: ClassTree, hierarchy: Hierarchy) -> Branch:
        def leaf(shares: Floats, support: float | None = None) -> Leaf:
            return Leaf(tuple(shares.tolist()), (), *hierarchy.answer(shares), support)

        def convert(sprout: Sprout) -> Branch:
            rows = round(sprout.count)
            if sprout.children:
                return Branch(rows, (), self._split(sprout.cut, *map(convert, sprout.children)))
            grafts = tree.grafts.get(sprout, [])
            branch = Branch(rows - sum(taken for _, taken in grafts), (), leaf(tree.shares[sprout]))
            for graft, taken in reversed(grafts):
                shares = (np.array(graft.counts) + SMOOTHING / len(graft.counts)) / (sum(graft.counts) + SMOOTHING)
                grafted = Branch(taken, (), leaf(shares, graft.support))
                branch = Branch(branch.rows + taken, (), self._split(Cut(graft.variable, graft.bins), grafted, branch))
            return branch

        return convert(tree.root)

    def constant_tree(self, root: Sprout, values: Iterable[Sequence[float]]) -> Branch:
        """A tree with these values in its leaves."""
        leaves = iter(values)

        def convert(sprout: Sprout) -> Branch:
            children = [convert(child) for child in sprout.children or ()]
            end = self._split(sprout.cut, *children) if children else Leaf(tuple(next(leaves)))
            return Branch(round(sprout.count), (), end)

        return convert(root)

    def inputs(self, sample: Source) -> tuple[Input, ...]:
        """Call it after the last tree. Without `local_ranges` they keep their margins, which shrunk slopes can bear."""
        columns = list(self._inputs)
        sums = sample.sums([totals((), [], columns)])[0][0, 0]
        found = []
        for column, mean in zip(columns, sums[1:] / sums[0], strict=True):
            regressor = self._design.regressors[column - 1]
            low, high = self._ranges.get(column, (regressor.input.low, regressor.input.high))
            item = replace(regressor.input, feature=self.variables[regressor.input.feature], low=low, high=high)
            found.append(replace(item, mean=float(regressor.centre + regressor.scale * mean)))
        return tuple(found)

    def spreads(self) -> list[float]:
        """Roughly each input's standard deviation."""
        regressors = [self._design.regressors[column - 1] for column in self._inputs]
        is_line = [each.input.form in ("value", "capped") for each in regressors]
        return [
            each.scale if line else (each.centre * (1 - each.centre)) ** 0.5
            for each, line in zip(regressors, is_line, strict=True)
        ]

    def _note_ranges(self, columns: list[int], seen: Floats) -> dict[int, tuple[float, float]]:
        """Widen the inputs' own ranges, and return those of the columns that are not indicators."""
        found = {}
        for column, (low, high) in zip(columns, seen.T.tolist(), strict=True):
            if self._design.regressors[column - 1].input.form in ("category", "missing"):
                self._ranges[column] = (0.0, 1.0)
            else:
                wide = self._ranges.get(column, (low, high))
                found[column], self._ranges[column] = (low, high), (min(low, wide[0]), max(high, wide[1]))
        return found

    def _input(self, column: int) -> int:
        self.variables.setdefault(self._design.variable_of(column), len(self.variables))
        return self._inputs.setdefault(column, len(self._inputs))

    def _split(self, cut: Cut, inside: Branch, outside: Branch) -> Split:
        test, passes = test_of(self._design, cut)
        test = replace(test, feature=self.variables.setdefault(cut.variable, len(self.variables)))
        return Split(test, inside, outside) if passes else Split(test, outside, inside)
