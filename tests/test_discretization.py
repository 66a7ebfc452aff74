from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import discretization as baselines
from murena.errors import DataError, InputError
from murena.learn.discretization import CRITERIA, ROW_LIMIT, Parameters, discretize, goodness, impurity

VALUES = np.arange(1.0, 6.0)
TABLE = np.array([(10, 0), (8, 2), (4, 6), (1, 9), (0, 10)])


def gathered(x, y, random):
    values, row = np.unique(x, return_inverse=True)
    return values, baselines.tally((5, len(values), y.max() + 1), random.integers(5, size=len(x)), row, y)


def patients(seed, shares):
    """Ages 18 to 79, with the shares of two of three classes under 30, under 45, under 70 and beyond."""
    random = np.random.default_rng(seed)
    age = random.integers(18, 80, 6000)
    limits = np.cumsum(shares, axis=1)[np.searchsorted([30, 45, 70], age, side="right")]
    return gathered(age, (random.random((len(age), 1)) >= limits).sum(axis=1), random)


@pytest.mark.parametrize(("beta", "expected"), [(0, 0.689944), (1e-12, 0.689944), (0.5, 0.582391), (1, 0.4968)])
def test_impurity_runs_from_entropy_to_gini(beta, expected):
    assert impurity(TABLE.sum(axis=0), beta) / TABLE.sum() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("criterion", "cuts", "score"),
    [
        ("aic", (1.5, 2.5, 3.5), 15.792742),
        ("bic", (2.5, 3.5), 13.383084),
        ("gini", (2.5,), 10.946667),
        (Parameters(0.5, 0.5), (2.5, 3.5), 14.659737),
        ("mdlp", (2.5,), 9.873522),
        ("g2", (1.5, 2.5, 3.5), 27.001467),
        ("chi-square", (2.5, 3.5), 21.900663),
    ],
)
def test_worked_example(criterion, cuts, score):
    found = discretize(VALUES, [TABLE], criterion)
    assert found.cuts == cuts
    assert found.goodness == pytest.approx(score, abs=1e-6)
    assert found.counts.tolist() == [part.sum(axis=0).tolist() for part in np.split(TABLE, found.starts[1:])]


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    st.integers(2, 4).flatmap(
        lambda classes: st.lists(
            st.lists(st.sampled_from([0, 0, 1, 2, 4, 9, 30]), min_size=classes, max_size=classes).filter(any),
            min_size=1,
            max_size=7,
        )
    ),
    st.sampled_from(CRITERIA[1:]) | st.builds(Parameters, st.floats(0, 3), st.sampled_from([0, 0.01, 0.5, 1])),
)
def test_programme_equals_brute_force(table, criterion):
    rows = range(1, len(table))
    partitions = [(0, *cuts) for size in range(len(table)) for cuts in combinations(rows, size)]
    scores = {starts: goodness(np.add.reduceat(table, starts), criterion) for starts in partitions}
    best = max(scores.values())
    found = discretize(range(len(table)), [table], criterion)
    assert found.goodness == pytest.approx(best, abs=1e-7)
    assert len(found.starts) <= min(len(starts) for starts, score in scores.items() if score == best)


@pytest.mark.parametrize("seed", range(10))
def test_auto_leaves_noise_whole(seed):
    assert discretize(*patients(seed, [(0.4, 0.3)] * 4)).cuts == ()


@pytest.mark.parametrize("seed", range(10))
def test_auto_finds_the_planted_cuts(seed):
    found = discretize(*patients(seed, [(0.9, 0.05), (0.5, 0.4), (0.1, 0.2), (0.1, 0.8)]))
    assert found.cuts == pytest.approx((29.5, 44.5, 69.5), abs=1)


@pytest.mark.parametrize("criterion", ["auto", "bic", "mdlp"])
def test_cuts_are_sharper_than_the_bins_of_a_long_column(criterion):
    x = np.arange(40 * ROW_LIMIT)
    y = x % 2 + 2 * (x > 7777)
    assert discretize(*gathered(x, y, np.random.default_rng(0)), criterion).cuts == (7777.5,)


def test_binned_rows_are_cut_between_one_high_and_the_next_low():
    assert discretize([0, 10, 20, 30, 40], [TABLE], "gini", high=[4, 14, 24, 34, 44]).cuts == (17,)


def test_a_cut_separates_adjacent_floats():
    low = np.nextafter(1, 2)
    assert discretize([low, np.nextafter(low, 2)], [[(50, 0), (0, 50)]], "bic").cuts == (low,)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("table", [[(1, 0)], [(3, 4)], [(3, 0), (5, 0)]])
def test_one_value_or_one_class_is_not_cut(table, criterion):
    assert discretize(range(len(table)), [table, np.zeros_like(table)], criterion).cuts == ()


def test_refusals():
    with pytest.raises(InputError, match=r"'caim'.*chi-square"):
        discretize(VALUES, [TABLE], "caim")
    with pytest.raises(InputError, match="two folds"):
        discretize(VALUES, [TABLE])
    with pytest.raises(DataError, match="No row"):
        discretize([], np.zeros((5, 0, 2)))


def test_baselines_on_the_worked_example():
    assert baselines.fayyad_irani(VALUES, TABLE[None]).tolist() == [2.5]
    assert baselines.chi_merge(VALUES, TABLE[None]).tolist() == [2.5, 3.5]
    assert baselines.equal_width(VALUES, TABLE[None], 4).tolist() == [2, 3, 4]
    assert baselines.equal_frequency(VALUES, TABLE[None]).tolist() == [1.5, 2.5, 3.5, 4.5]
