"""Each compiled loop against a plain version."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from pytest import approx
from scipy.stats import entropy

from murena.learn.kernels import adding, cuts, steps
from murena.learn.kernels.elimination import eliminate
from murena.learn.sums import Cut, Gram, Histogram, ints, upper_pairs
from tests.learning import gram_of, least_squares, rows_of

pytestmark = pytest.mark.parametrize("seed", range(4))


def test_sums_over_several_chunks_of_weighted_rows(seed):
    chance = np.random.default_rng(seed)
    values = chance.integers(0, 6, (3, 20_000)).astype(float)
    values[0, ::7] = np.nan
    rows = rows_of(values, chance.normal(size=20_000))
    rows = replace(rows, weights=chance.random(20_000))
    region, columns = (Cut(2, 0b1110110),), ints(chance.permutation(rows.table.shape[1])[:4])
    forms, pairs = chance.normal(size=(3, 4)) * chance.integers(0, 2, (3, 4)), upper_pairs(3)
    requests = [Histogram(region, ints(by), columns, forms, pairs) for by in ([1, 0], [])]
    binned, total, gram = rows.sums([*requests, Gram(region, columns)])

    inside = np.isin(values[2], [0, 1, 3, 4, 5])
    block, weights = rows.table[inside][:, columns], rows.weights[inside, None]
    products = weights * (block @ forms.T)[:, pairs].prod(axis=2)
    assert np.array_equal(adding.gather(rows.table, np.flatnonzero(inside), columns), block)
    assert gram == approx(block.T @ (weights * block)) and total[0, 0] == approx(products.sum(axis=0))
    for sums, each in zip(binned, np.nan_to_num(values[[1, 0]][:, inside] + 1), strict=True):
        assert sums == approx(np.array([products[each == number].sum(axis=0) for number in range(7)]))


@pytest.mark.parametrize("width", range(1, 10))
def test_every_width_of_vector_addition(seed, width):
    chance = np.random.default_rng(seed)
    table, bins = chance.normal(size=(600, width)), chance.integers(0, 5, (600, 2), np.uint8)
    pairs, sums = ints([(0, place) for place in range(width)]), np.zeros((1, 5, width))
    adding.add_products(
        table, bins, np.ones(600), np.arange(600), ints([1]), np.arange(width), np.eye(width), pairs, sums
    )
    assert sums[0] == approx(np.array([(table * table[:, :1])[bins[:, 1] == each].sum(axis=0) for each in range(5)]))


def test_whitened_predictors_are_uncorrelated(seed):
    chance = np.random.default_rng(seed)
    gram = gram_of(*(chance.normal(size=(5, 9)) @ chance.normal(size=(9, 200)) + 3))
    forms = steps.whitened(gram, ints([4, 1, 3]))
    assert forms @ gram @ forms.T / 200 == approx(np.eye(4), abs=0.02) and not forms[:, [2, 5]].any()


def test_a_few_cuts_come_near_the_best_of_all(seed):
    edge = np.random.default_rng(seed).integers(30, 170)
    sums = np.array([[[0, 0], *([3, 3 * (place < edge)] for place in range(1, 200))]], float)

    def cut(tries):
        arguments = np.array([False]), 1.0, cuts.MEANS, np.ones(2), cuts.NO_PLACES, 0, 0, 0.0, tries
        return cuts.best_cuts(sums, sums, *arguments)[2].sum() + 1

    assert cut(cuts.EVERY_CUT) == edge and abs(cut(20) - edge) <= 5


def stepwise(predictors, outputs, charge, price, most):
    """Forward selection, refitting from the rows each time."""
    chosen, count = [], len(outputs[0])

    def rss(places):
        return sum(least_squares(predictors[places], output)[1] for output in outputs)

    while len(chosen) < most:
        best = min((each for each in range(len(predictors)) if each not in chosen), key=lambda x: rss([*chosen, x]))
        gain = rss(chosen) - rss([*chosen, best])
        if gain <= price or gain / (rss([*chosen, best]) / (count - len(chosen) - 2)) <= charge:
            break
        chosen.append(best)
    return rss(chosen), rss(chosen) + price * len(chosen), chosen


def no_doubts(size):
    return np.repeat([1.0, 0.0], size)


@pytest.mark.parametrize(
    ("outputs", "charge", "price", "most"), [(1, 3, 0, 6), (1, 0, 40, 6), (2, 3, 0, 6), (1, 0, 0, 2)]
)
def test_choose_lines(seed, outputs, charge, price, most):
    chance = np.random.default_rng(seed)
    predictors = chance.normal(size=(6, 6)) @ chance.normal(size=(6, 60)) + 3
    targets = chance.normal(size=(outputs, 3)) @ predictors[:3] + chance.normal(size=(outputs, 60))
    gram = gram_of(*predictors, np.full(60, 2.0), 2 * predictors[0], *targets)  # a constant and a copy are passed over
    size, chosen = len(gram), np.empty(most, np.int64)
    places, work = np.arange(size**2).reshape(size, size), np.empty((most + outputs + 2, size))
    rss, count = steps.choose_lines(
        gram.ravel(), places, no_doubts(size), outputs, float(charge), float(price), chosen, work
    )
    least, _, wanted = stepwise(predictors, targets, charge, price, most)
    assert rss == approx(least) and (chosen[:count] - 1).tolist() == wanted != []


@pytest.mark.parametrize(
    ("way", "is_category"),
    [
        (cuts.MEANS, False),
        (cuts.LINES, False),
        (cuts.ENTROPY, False),
        (cuts.MEANS, True),
        (cuts.ENTROPY, True),
    ],
)
def test_best_cuts_equal_a_search_of_every_division(seed, way, is_category):
    chance = np.random.default_rng(seed)
    bins, x = chance.choice([0, 1, 2, 4, 5, 6], 200), chance.normal(size=(2, 200))  # bin 0 is NULL, and bin 3 is empty
    y = chance.normal(size=7)[bins] * (1 + x[0]) + chance.normal(size=200)
    ones, least = np.ones(200), 1.0 if is_category else 40.0
    terms, weights, cost = {
        cuts.MEANS: ([ones, y], np.ones(2), lambda side: least_squares([], y[side])[1] - y[side] @ y[side]),
        cuts.ENTROPY: (
            [ones, y > 0, y <= 0],
            np.ones(3),
            lambda side: side.sum() * entropy(np.bincount(y[side] > 0)),
        ),
        cuts.LINES: (
            [a * b for a in (ones, *x, y) for b in (ones, *x, y)],
            no_doubts(4),
            lambda side: stepwise(x[:, side], [y[side]], 0, 5, 2)[1],
        ),
    }[way]
    sums = np.array([[[term[bins == number].sum() for term in terms] for number in range(7)]], float)
    costs, _, sides = cuts.best_cuts(
        sums, sums, np.array([is_category]), least, way, weights, np.arange(16).reshape(4, 4), 1, 2, 5.0, cuts.EVERY_CUT
    )
    subsets = [[*null, *range(1, top)] for null in ([], [0]) for top in range(1, 8)]
    if is_category:
        subsets = [each for size in range(1, 4) for each in combinations(range(7), size)]
    divisions = [side for each in subsets if least <= (side := np.isin(bins, each)).sum() <= 200 - least]
    assert costs[0] == approx(min(cost(side) + cost(~side) for side in divisions))
    assert costs[0] == approx(cost(sides[0, bins]) + cost(~sides[0, bins]))


def test_eliminate_equals_refitting_after_each_drop(seed):
    chance = np.random.default_rng(seed)
    above, tolls, sizes = ints([0, 0, 0, 2, 2, 4, 4, 0]), 5 * chance.random(8), 1 + chance.random(8)
    terms = chance.normal(size=(2, 50, 8))
    (seen, unseen), (y, later) = terms, terms @ chance.normal(size=(8, 2)) + chance.normal(size=(2, 50, 2))
    inverse = np.linalg.inv(seen.T @ seen)
    order, uses, errors = eliminate(
        inverse, inverse @ seen.T @ y, above, tolls, sizes, unseen.T @ unseen, unseen.T @ later
    )

    def error(kept, rows=seen, truth=y):
        return np.sum((truth - rows[:, kept] @ np.linalg.lstsq(seen[:, kept], y)[0]) ** 2)

    alive = list(range(8))
    for dropped, use, held_out in zip(order, uses, errors, strict=False):
        assert held_out == approx(error(alive, unseen, later) - np.sum(later**2))
        gains = {term: error([each for each in alive if each != term]) - error(alive) for term in alive[1:]}
        free = {term: (gain - tolls[term]) / sizes[term] for term, gain in gains.items() if term not in above[alive]}
        assert (dropped, use) == (min(free, key=free.get), approx(min(free.values())))
        alive.remove(dropped)
    assert alive == [0] and errors[-1] == approx(error([0], unseen, later) - np.sum(later**2))
