"""The best cut of each variable, from sums by bin."""

import numpy as np
from numpy.typing import NDArray

from murena.learn.design import Floats, Ints
from murena.learn.kernels import inlined, kernel
from murena.learn.kernels.steps import choose_lines

MEANS, LINES, ENTROPY = 0, 1, 2
"""Ways to score the two sides of a cut."""

NO_PLACES = np.zeros((0, 0), np.int64)
"""For `best_cuts` without LINES."""

EVERY_CUT = 256

_TIE = 1e-9  # sums added in another order differ by less, so the first of two equal candidates always wins


@inlined
def _cost(sums: Floats, way: int, weights: Floats) -> float:
    """What is left unexplained on one side of a cut, up to a constant. `sums[0]` is the count."""
    cost = 0.0
    if way == MEANS:
        for place in range(1, len(sums)):
            cost -= weights[place] * sums[place] ** 2
        return float(cost / sums[0])
    mass = 0.0
    for place in range(1, len(sums)):
        mass += weights[place] * sums[place]
        if sums[place] > 1:
            cost -= weights[place] * sums[place] * np.log(sums[place])
    return float(cost + mass * np.log(sums[0]))


@kernel
def _category_keys(guide: Floats, present: Ints, width: int) -> Floats:
    """Each category's place along the direction in which the categories' means differ most."""
    total = np.zeros(width)
    for category in present:
        for place in range(width):
            total[place] += guide[category, place]
    gaps, direction = np.zeros((len(present), width)), np.zeros(width)
    for row, category in enumerate(present):
        for place in range(1, width):
            gaps[row, place] = guide[category, place] - guide[category, 0] * total[place] / total[0]
            direction[place] += gaps[row, place] ** 2 / guide[category, 0] * (1 + 1e-3 * place)
    keys = np.zeros(len(present))
    for _ in range(8):
        norm = 1e-300
        for place in range(width):
            norm = max(norm, abs(direction[place]))
        for row, category in enumerate(present):
            keys[row] = 0.0
            for place in range(width):
                keys[row] += gaps[row, place] * direction[place] / norm / guide[category, 0]
        direction[:] = 0.0
        for row in range(len(present)):
            for place in range(width):
                direction[place] += gaps[row, place] * keys[row]
    return keys


@kernel
def _sort_by(keys: Floats, order: Ints) -> None:
    """An insertion sort that leaves near ties in their order."""
    for high in range(1, len(keys)):
        for low in range(high, 0, -1):
            if keys[low] >= keys[low - 1] - _TIE * (abs(keys[low]) + 1e-3):
                break
            keys[low], keys[low - 1], order[low], order[low - 1] = keys[low - 1], keys[low], order[low - 1], order[low]


@kernel
def best_cuts(
    sums: Floats,
    guide: Floats,
    is_category: NDArray[np.bool_],
    least: float,
    way: int,
    weights: Floats,
    places: Ints,
    outputs: int,
    lines: int,
    price: float,
    tries: int,
) -> tuple[Floats, Floats, NDArray[np.bool_]]:
    """For each variable: the cost of its best cut, the log of the number of cuts tried, and the bins on one side.

    `sums` and `guide` are [variable, bin, sum] with the count first; the means in `guide` order the categories.
    Each side keeps `least` rows. With LINES, each side takes up to `lines` steps of `choose_lines`, at `price` each,
    and `weights` are its `doubts`. Otherwise they weight the first sums, and the others are passed over.
    Of a number with many bins only about `tries` cuts are tried, evenly spaced from a start that varies by node.
    """
    variables, n_bins, width = sums.shape
    width = width if way == LINES else len(weights)
    costs, choices = np.full(variables, np.inf), np.zeros(variables)
    sides = np.zeros((variables, n_bins), np.bool_)
    chosen, work = np.empty(lines, np.int64), np.empty((lines + outputs + 2, len(places)))
    below, left, right = np.empty((width, n_bins)), np.empty(width), np.empty(width)
    order = np.empty(n_bins, np.int64)
    for variable in range(variables):
        count = 0
        for place in range(n_bins):
            order[np.uint64(count)] = place
            count += sums[variable, place, 0] > 1e-9
        if count < 2:
            continue
        stride = 1 if is_category[variable] else max(count // tries, 1)
        choices[variable] = np.log((count - 1.0) / stride)
        if is_category[variable]:
            _sort_by(_category_keys(guide[variable], order[:count], guide.shape[2] if way == LINES else width), order)
            choices[variable] = max(choices[variable], (count - 2) * np.log(2.0))
        for entry in range(width):
            running = 0.0
            for place in range(count):
                running += sums[variable, np.uint64(order[place]), entry]
                below[entry, place] = running
        rows, best, best_first = below[0, count - 1], -1, 0
        # NULL goes with the low values, and then, left out of them, with the high ones.
        for first in range(2 if order[0] == 0 and not is_category[variable] else 1):
            for step in range(first - int(rows + 0.5) % stride, count - 1, stride):
                last = max(step, first)  # the first bin, often NULL or zero, is always tried by itself
                for entry in range(width):
                    left[entry] = below[entry, np.uint64(last)] - first * below[entry, 0]
                    right[entry] = below[entry, np.uint64(count - 1)] - left[entry]
                if left[0] < least or right[0] < least:
                    continue
                if way == LINES:
                    rss, steps = choose_lines(left, places, weights, outputs, 0.0, price, chosen, work)
                    cost = rss + price * steps
                    rss, steps = choose_lines(right, places, weights, outputs, 0.0, price, chosen, work)
                    cost += rss + price * steps
                else:
                    cost = _cost(left, way, weights) + _cost(right, way, weights)
                if cost + _TIE * abs(cost) + 1e-13 * rows < costs[variable]:
                    costs[variable], best, best_first = cost, last, first
        for place in range(best_first, best + 1):
            sides[variable, order[place]] = True
    return costs, choices, sides


@kernel
def completed(
    side: NDArray[np.bool_], counts: Floats, n_bins: int, is_category: bool
) -> tuple[NDArray[np.bool_], bool]:
    """A division of the occupied bins as one of all bins, and whether the bins that it holds have the fewer rows.

    Values that the node never saw go with its larger side.
    """
    inside, outside, last_inside, first_outside = 0.0, 0.0, 0, 0
    for place in range(n_bins):
        if counts[place] > 1e-9 and side[place]:
            inside, last_inside = inside + counts[place], place
        elif counts[place] > 1e-9:
            outside, first_outside = outside + counts[place], first_outside or place
    holds = np.zeros(n_bins, np.bool_)
    for place in range(n_bins):
        holds[place] = side[place] if counts[place] > 1e-9 else inside >= outside
    if is_category:
        is_flipped = holds[-1]  # so that the test can list its categories
    elif last_inside and first_outside:
        is_flipped = False
        for place in range(1, n_bins):
            holds[place] = place <= (last_inside + first_outside - 1) // 2
    else:  # NULL against every value
        is_flipped = not holds[0]
        for place in range(1, n_bins):
            holds[place] = is_flipped
    for place in range(n_bins):
        holds[place] ^= is_flipped
    return holds, outside <= inside if is_flipped else inside <= outside
