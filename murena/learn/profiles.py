"""How much each of a model's features matters, and how it was distributed in training."""

from collections.abc import Iterator, Sequence

import numpy as np

from murena.learn.design import Floats, Ints, Variable
from murena.learn.memory import bin_numbers, held_input
from murena.learn.sums import Source, totals
from murena.model.model import Profile
from murena.model.shares import leaf_shares
from murena.model.tree import Branch, Input, Leaf, Test

_BINS = 10
_CATEGORIES = 20
_ROWS = 2000


def tree_profiles(
    root: Branch, inputs: tuple[Input, ...], spreads: Sequence[float], variables: Sequence[int], source: Source
) -> tuple[Profile, ...]:
    """For one tree, importance follows from its own counts and coefficients."""
    squares = np.zeros(len(variables))
    for output in _outputs(source):
        for leaf in leaf_shares(root, inputs, output):
            levels, swings = np.zeros(len(variables)), np.zeros(len(variables))
            levels[list(leaf.constants)] = list(leaf.constants.values())
            for term in leaf.terms:
                item, coefficient = inputs[term.input], term.coefficients[output]
                levels[item.feature] += coefficient * item.mean
                swings[item.feature] += coefficient * spreads[term.input]
            squares += leaf.rows * (levels**2 + swings**2)
    return _profiles(np.sqrt(squares), variables, source)


def ensemble_profiles(
    trees: Sequence[Branch],
    inputs: tuple[Input, ...],
    variables: Sequence[int],
    source: Source,
    values: Sequence[Floats],
) -> tuple[Profile, ...]:
    """For many trees, each feature's shares are added up on some of the training rows."""
    kinds = [source.design.variables[variable] for variable in variables]
    values = [values[variable][:_ROWS] for variable in variables]
    outputs, count = _outputs(source), len(values[0]) if values else 0
    # [output, row, feature or input]
    shares, slopes = (np.zeros((len(outputs), count, len(each))) for each in (variables, inputs))
    for root in trees if variables else ():
        reached = list(_rows_of_leaves(root, np.arange(count), kinds, values))
        for output in outputs:
            for leaf, rows in zip(leaf_shares(root, inputs, output), reached, strict=True):
                shares[output][rows, list(leaf.constants)] += list(leaf.constants.values())
                coefficients = {term.input: term.coefficients[output] for term in leaf.terms}
                slopes[output][rows, list(coefficients)] += list(coefficients.values())
    for number, item in enumerate(inputs):
        shares[:, :, item.feature] += slopes[:, :, number] * held_input(item, kinds[item.feature], values[item.feature])
    sizes = np.sqrt((shares**2).sum(axis=(0, 1)))
    return _profiles(sizes, variables, source, list(zip(values, shares[0].T, strict=True)))


def _rows_of_leaves(branch: Branch, rows: Ints, kinds: Sequence[Variable], values: Sequence[Floats]) -> Iterator[Ints]:
    """Each as a column."""
    if isinstance(split := branch.end, Leaf):
        yield rows[:, None]
        return
    passing = passes(split.test, kinds[split.test.feature], values[split.test.feature][rows])
    yield from _rows_of_leaves(split.yes, rows[passing], kinds, values)
    yield from _rows_of_leaves(split.no, rows[~passing], kinds, values)


def passes(test: Test, variable: Variable, values: Floats) -> np.typing.NDArray[np.bool_]:
    found = (
        np.isin(values, [*map(variable.code, test.categories)]) if test.threshold is None else values <= test.threshold
    )
    return np.where(np.isnan(values), test.null_passes, found)


def _outputs(source: Source) -> range:
    """A few classes stand for all, since the work grows with their number."""
    classes = source.design.classes
    return range(min(classes, 4) if classes > 2 else 1)


def _profiles(
    sizes: Floats, variables: Sequence[int], source: Source, effects: Sequence[tuple[Floats, Floats]] = ()
) -> tuple[Profile, ...]:
    if not variables:
        return ()
    counts, found = source.sums([totals((), variables, [])])[0][:, :, 0], []
    for number, variable in enumerate(source.design.variables[each] for each in variables):
        coarse, shares = _coarsened(variable, counts[number, : variable.n_bins])
        means = np.zeros(0)
        if effects:
            values, share = effects[number]
            bins = np.minimum(bin_numbers(coarse, values), coarse.n_bins - 1)
            means = np.bincount(bins, share, coarse.n_bins) / np.maximum(np.bincount(bins, None, coarse.n_bins), 1)
        importance = float(sizes[number] / (sizes.sum() or 1.0))
        found.append(Profile(importance, coarse.edges, coarse.categories or (), tuple(shares), tuple(means.tolist())))
    return tuple(found)


def _coarsened(variable: Variable, counts: Floats) -> tuple[Variable, list[float]]:
    """About ten bins of equal frequency, or the commonest categories, and the share of the rows in each."""
    if variable.categories is not None:
        coarse = Variable(categories=variable.categories[:_CATEGORIES])
        starts = np.arange(coarse.n_bins)
    else:
        below = np.cumsum(counts[1:-1])
        places = np.unique(np.searchsorted(below, counts[1:].sum() * np.arange(1, _BINS) / _BINS))
        places = np.unique(np.minimum(places, len(below) - 1)) if len(below) else places[:0]
        coarse, starts = (
            Variable(tuple(variable.edges[place] for place in places)),
            np.concatenate([[0, 1], places + 2]),
        )
    return coarse, (np.add.reduceat(counts, starts) / counts.sum()).tolist()
