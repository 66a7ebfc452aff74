"""Held-out error of naive Bayes on discretized columns: murena's criteria beside four classic methods.

Needs scikit-learn, for its bundled data sets. Cuts are learnt inside each training fold.
"""

import argparse
import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy.stats import chi2

from murena.learn.discretization import CRITERIA, discretize, impurity

BINS = 10
INNER_FOLDS = 5

# From ascending distinct values and counts[fold, row, class] to cuts.
Method = Callable[[np.ndarray, np.ndarray], np.ndarray]


def cuts_before(values: np.ndarray, rows: list[int]) -> np.ndarray:
    after = np.array(rows, dtype=int)
    return (values[after - 1] + values[after]) / 2


def equal_width(values: np.ndarray, counts: np.ndarray, bins: int = BINS) -> np.ndarray:
    return np.unique(np.linspace(values[0], values[-1], bins + 1)[1:-1])


def equal_frequency(values: np.ndarray, counts: np.ndarray, bins: int = BINS) -> np.ndarray:
    cases = counts.sum(axis=(0, 2)).cumsum()
    rows = np.unique(np.searchsorted(cases, cases[-1] * np.arange(1, bins) / bins)) + 1
    return cuts_before(values, rows[rows < len(values)].tolist())


def fayyad_irani(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Binary cuts by information gain, for as long as each pays for its description."""

    def split(table: np.ndarray, offset: int) -> list[int]:
        if len(table) < 2:
            return []
        whole, below = table.sum(axis=0), table.cumsum(axis=0)[:-1]
        remaining = impurity(below.T, 0) + impurity((whole - below).T, 0)
        row = int(remaining.argmin()) + 1
        node, left, right = (
            np.count_nonzero(part) * impurity(part, 0) / part.sum()
            for part in (whole, below[row - 1], whole - below[row - 1])
        )
        price = math.log(whole.sum() - 1) + math.log(3 ** int(np.count_nonzero(whole)) - 2) - node + left + right
        if impurity(whole, 0) - remaining[row - 1] <= price:
            return []
        return [*split(table[:row], offset), offset + row, *split(table[row:], offset + row)]

    return cuts_before(values, split(counts.sum(axis=0), 0))


def chi_merge(values: np.ndarray, counts: np.ndarray, level: float = 0.95) -> np.ndarray:
    """Merge the most alike neighbours until every pair differs significantly."""

    def statistic(row: int) -> float:
        pair = np.array(intervals[row : row + 2])
        pair = pair[:, pair.any(axis=0)]
        expected = np.outer(pair.sum(axis=1), pair.sum(axis=0)) / pair.sum()
        return float(((pair - expected) ** 2 / expected).sum())

    intervals, rows = list(counts.sum(axis=0)), list(range(1, len(values)))
    statistics = [statistic(row) for row in range(len(rows))]
    critical = chi2.ppf(level, counts.shape[2] - 1)
    while statistics and (lowest := min(statistics)) < critical:
        row = statistics.index(lowest)
        intervals[row : row + 2] = [intervals[row] + intervals[row + 1]]
        del rows[row], statistics[row]
        for neighbour in range(max(row - 1, 0), min(row + 1, len(rows))):
            statistics[neighbour] = statistic(neighbour)
    return cuts_before(values, rows)


def optimal(criterion: str, values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return np.array(discretize(values, counts, criterion).cuts)


METHODS: dict[str, Method] = {
    **{criterion: partial(optimal, criterion) for criterion in CRITERIA},
    "equal width": equal_width,
    "equal frequency": equal_frequency,
    "Fayyad-Irani": fayyad_irani,
    "ChiMerge": chi_merge,
}


def data_sets(random: np.random.Generator) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    from sklearn import datasets

    for name in ("iris", "wine", "breast_cancer", "digits"):
        yield name, *getattr(datasets, f"load_{name}")(return_X_y=True)
    y = random.integers(3, size=2000)
    shape = (len(y), 3)
    yield "normal", random.normal(y[:, None], 1.2, shape).round(2), y
    yield "skewed", np.exp(random.normal(2 * y[:, None], 2.4, shape)).round(2), y
    band = np.where(random.random(shape) < 0.5, y[:, None], random.integers(3, size=shape))
    yield "stripes", (3 * random.integers(4, size=shape) + band + random.random(shape)).round(2), y
    yield "mostly noise", np.column_stack((random.normal(y, 0.7), random.normal(size=(len(y), 9)))).round(2), y


def tally(shape: tuple[int, ...], *indices: np.ndarray) -> np.ndarray:
    return np.bincount(np.ravel_multi_index(indices, shape), minlength=math.prod(shape)).reshape(shape)


def held_out(method: Method, x: np.ndarray, y: np.ndarray, fold: np.ndarray) -> tuple[float, float]:
    """The error rate, and the mean number of intervals in a column."""
    classes, wrong, intervals = y.max() + 1, 0, []
    for test in (fold == number for number in np.unique(fold)):
        known = y[~test]
        scores = np.tile(np.log(tally((classes,), known) + 1), (test.sum(), 1))
        for column in x.T:
            values, row = np.unique(column[~test], return_inverse=True)
            inner = np.arange(len(row)) % INNER_FOLDS
            cuts = method(values, tally((INNER_FOLDS, len(values), classes), inner, row, known))
            interval = np.searchsorted(cuts, column)
            smoothed = tally((len(cuts) + 1, classes), interval[~test], known) + 1
            scores += np.log(smoothed / smoothed.sum(axis=0))[interval[test]]
            intervals.append(len(cuts) + 1)
        wrong += np.count_nonzero(scores.argmax(axis=1) != y[test])
    return wrong / len(y), float(np.mean(intervals))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folds", type=int, default=5)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    random = np.random.default_rng(options.seed)
    sets = {name: (x, y, random.permutation(len(y)) % options.folds) for name, x, y in data_sets(random)}
    print("Error % (intervals per column)\n")
    print("| method |", " | ".join(sets), "| mean |")
    print("|---" * (len(sets) + 2) + "|")
    for name, method in METHODS.items():
        results = [held_out(method, *data) for data in sets.values()]
        cells = (f"{100 * error:.1f} ({size:.1f})" for error, size in [*results, np.mean(results, axis=0)])
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
