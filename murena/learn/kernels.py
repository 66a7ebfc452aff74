"""The inner loops, compiled by numba. They release the GIL, so callers can run them on threads."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from murena.learn.design import Floats, Ints

MEANS, LINES, ENTROPY = 0, 1, 2
"""Ways to score the two sides of a cut."""

NO_PLACES = np.zeros((0, 0), np.int64)
"""For `best_cuts` without LINES."""

_TIE = 1e-9  # sums added in another order differ by less, so the first of two equal candidates always wins
_ONE = np.uint64(1)
_kernel = njit(cache=True, nogil=True, error_model="numpy")


@_kernel
def gather(table: Floats, rows: Ints, columns: Ints) -> Floats:
    block = np.empty((len(rows), len(columns)))
    for place in range(len(rows)):
        line = table[rows[place]]
        for column in range(len(columns)):
            block[place, column] = line[columns[column]]
    return block


@_kernel
def narrow(bins: NDArray[np.uint8], rows: Ints, variable: int, members: NDArray[np.bool_]) -> Ints:
    """The rows whose bin of a variable is a member."""
    found, count = np.empty(len(rows), np.int64), 0
    for row in rows:
        found[count] = row
        count += members[bins[row, variable]]
    return found[:count].copy()


@_kernel
def add_products(
    table: Floats,
    bins: NDArray[np.uint8],
    weights: Floats,
    rows: Ints,
    by: Ints,
    columns: Ints,
    forms: Floats,
    pairs: Ints,
    sums: Floats,
) -> None:
    """Add each row's products of forms to its bin of every variable in `by`."""
    owners, places = np.nonzero(forms)
    factors, sources = np.empty(len(owners)), np.empty(len(owners), np.uint64)
    for entry in range(len(owners)):
        factors[entry], sources[entry] = forms[owners[entry], places[entry]], columns[places[entry]]
    starts = np.zeros(len(forms) + 1, np.uint64)
    for owner in owners:
        starts[owner + 1 :] += np.uint64(1)
    first, second = pairs[:, 0].astype(np.uint64), pairs[:, 1].astype(np.uint64)
    # Unsigned indices into flat arrays spare numba its checks for negative ones.
    width, cells = np.uint64(len(pairs)), sums.reshape(-1)
    variables = ((by + bins.shape[1]) % bins.shape[1]).astype(np.uint64)
    stride = np.uint64(sums.shape[1])
    values, products = np.empty(len(forms)), np.empty(len(pairs))
    for row in rows.view(np.uint64):
        for form in range(len(forms)):
            value = 0.0
            for entry in range(starts[form], starts[form + 1]):
                value += factors[entry] * table[row, sources[entry]]
            values[form] = value
        for pair in range(width):
            products[pair] = weights[row] * values[first[pair]] * values[second[pair]]
        if not len(by):
            for pair in range(width):
                cells[pair] += products[pair]
        elif width <= 4:  # too narrow for a vectorised loop to pay
            a, b, c, d = products[0], products[1 % len(pairs)], products[2 % len(pairs)], products[-1]
            for place in range(np.uint64(len(by))):
                cell = (place * stride + bins[row, variables[place]]) * width
                cells[cell] += a
                if width > 1:
                    cells[cell + _ONE] += b
                if width > 2:
                    cells[cell + _ONE + _ONE] += c
                if width > 3:
                    cells[cell + width - _ONE] += d
        else:
            for place in range(np.uint64(len(by))):
                cell = (place * stride + bins[row, variables[place]]) * width
                for pair in range(width):
                    cells[cell + pair] += products[pair]


@_kernel
def choose_lines(
    sums: Floats, places: Ints, doubts: Floats, outputs: int, charge: float, price: float, chosen: Ints, work: Floats
) -> tuple[float, int]:
    """Take regression steps while they pass the partial F-test at `charge` and gain more than `price`.

    `sums[places[a, b]]` is the Gram matrix of (1, predictors, outputs). `doubts` holds each place's
    trust, and then each place's luck.
    Each step replaces the outputs and the unused predictors by their residuals.
    Fills `chosen`, and returns the residual sum of squares and the number of steps.
    `work` has room for [len(chosen) + outputs + 2, len(places)] numbers; its first row ends as each predictor's gain.
    """
    size = len(places)
    end = size - outputs
    count = sums[places[0, 0]]
    gains, spread, cross, basis = 0, 1, 2, 2 + outputs
    rss = 0.0
    for output in range(outputs):
        y = end + output
        mean = sums[places[0, y]] / count
        rss += sums[places[y, y]] - mean * sums[places[0, y]]
        for x in range(1, end):
            work[cross + output, x] = sums[places[x, y]] - mean * sums[places[0, x]]
    for x in range(1, end):
        work[spread, x] = sums[places[x, x]] - sums[places[0, x]] ** 2 / count
    steps = 0
    while True:
        best, best_gain, removed = 0, 0.0, 0.0
        for x in range(1, end):
            gain = 0.0
            if work[spread, x] > 1e-6 * sums[places[x, x]] + 1e-7 * count:  # else collinear or constant
                for output in range(outputs):
                    gain += work[cross + output, x] ** 2
                gain /= work[spread, x]
            work[gains, x] = gain * doubts[x] - max(rss - gain, 0.0) / count * doubts[size + x]
            if work[gains, x] > best_gain * (1 + 1e-6):
                best, best_gain, removed = x, work[gains, x], gain
        freedom = count - steps - 2
        if steps == len(chosen) or freedom < 2 * steps + 2:
            break
        if best_gain <= price or best_gain * freedom <= charge * (rss - removed):
            break
        rss -= removed
        chosen[steps] = best
        norm, mean = np.sqrt(work[spread, best]), sums[places[0, best]] / count
        for x in range(1, end):
            shared = sums[places[x, best]] - mean * sums[places[0, x]]
            for earlier in range(basis, basis + steps):
                shared -= work[earlier, x] * work[earlier, best]
            work[basis + steps, x] = shared / norm
        for output in range(outputs):
            slope = work[cross + output, best] / norm
            for x in range(1, end):
                work[cross + output, x] -= slope * work[basis + steps, x]
        for x in range(1, end):
            work[spread, x] -= work[basis + steps, x] ** 2
        steps += 1
    return max(rss, 0.0), steps


@_kernel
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


@_kernel
def _category_keys(guide: Floats, present: Ints) -> Floats:
    """Each category's place along the direction in which the categories' means differ most."""
    width = guide.shape[1]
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


@_kernel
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
) -> tuple[Floats, Floats, NDArray[np.bool_]]:
    """For each variable: the cost of its best cut, the log of the number of cuts on offer, and the bins on one side.

    `sums` and `guide` are [variable, bin, sum] with the count first; the means in `guide` order the categories.
    Each side keeps `least` rows. With LINES, each side takes up to `lines` steps of `choose_lines`, at `price` each,
    and `weights` are its `doubts`. Otherwise they weight the sums.
    """
    variables, n_bins, width = sums.shape
    costs, choices = np.full(variables, np.inf), np.zeros(variables)
    sides = np.zeros((variables, n_bins), np.bool_)
    chosen, work = np.empty(lines, np.int64), np.empty((lines + outputs + 2, len(places)))
    total, left, right, filled = np.empty(width), np.empty(width), np.empty(width), np.empty(n_bins, np.int64)
    for variable in range(variables):
        total[:] = 0.0
        count = 0
        for place in range(n_bins):
            if sums[variable, place, 0] > 1e-9:
                for entry in range(width):
                    total[entry] += sums[variable, place, entry]
                filled[count] = place
                count += 1
        if count < 2:
            continue
        order, attempts = filled[:count], 1
        choices[variable] = np.log(count - 1.0)
        if is_category[variable]:
            keys = _category_keys(guide[variable], order)
            for high in range(1, count):  # an insertion sort that leaves near ties in their order
                for low in range(high, 0, -1):
                    if keys[low] >= keys[low - 1] - _TIE * (abs(keys[low]) + 1e-3):
                        break
                    keys[low], keys[low - 1], order[low], order[low - 1] = (
                        keys[low - 1], keys[low], order[low - 1], order[low],
                    )  # fmt: skip
            choices[variable] = max(choices[variable], (count - 2) * np.log(2.0))
        elif order[0] == 0:
            attempts = 2
        for attempt in range(attempts):
            if attempt == 1:  # NULL went with the low values; now it goes with the high ones
                for place in range(count - 1):
                    order[place] = order[place + 1]
                order[count - 1] = 0
            left[:] = 0.0
            best = -1
            for place in range(count - 1):
                for entry in range(width):
                    left[entry] += sums[variable, order[place], entry]
                    right[entry] = total[entry] - left[entry]
                if left[0] < least or right[0] < least:
                    continue
                if way == LINES:
                    rss, steps = choose_lines(left, places, weights, outputs, 0.0, price, chosen, work)
                    cost = rss + price * steps
                    rss, steps = choose_lines(right, places, weights, outputs, 0.0, price, chosen, work)
                    cost += rss + price * steps
                else:
                    cost = _cost(left, way, weights) + _cost(right, way, weights)
                if cost + _TIE * abs(cost) + 1e-13 * total[0] < costs[variable]:
                    costs[variable], best = cost, place
            if best >= 0:
                sides[variable] = False
                for place in range(best + 1):
                    sides[variable, order[place]] = True
    return costs, choices, sides


@_kernel
def eliminate(
    inverse: Floats, weights: Floats, above: Ints, tolls: Floats, sizes: Floats, gram: Floats, cross: Floats
) -> tuple[Ints, Floats, Floats]:
    """Drop the least useful term, refit the others, and repeat until only term 0 is left.

    `inverse` and `weights` are the fit on the training rows, and are used up. A term stays while any term has it as
    `above`. Its use is its gain, less its toll, over its size. Returns the order, each term's use when it went, and
    the error on the held-out rows (`gram`, `cross`; less their sum of squares) before each drop and after the last.
    """
    count, outputs = weights.shape
    holds, alive, column = np.zeros(count, np.int64), np.arange(count), np.empty(count)
    for term in range(1, count):
        holds[above[term]] += 1
    order, uses, errors = np.empty(count - 1, np.int64), np.empty(count - 1), np.zeros(count)
    for step in range(count):
        size = count - step
        for output in range(outputs):
            for a in range(size):
                column[a] = weights[a, output]
            for a in range(size):
                fitted = 0.0
                for b in range(size):
                    fitted += gram[a, b] * column[b]
                errors[step] += column[a] * (fitted - 2 * cross[a, output])
        if size == 1:
            break
        worst, least = -1, np.inf
        for place in range(size - 1, 0, -1):
            if holds[alive[place]] == 0:
                gain = 0.0
                for output in range(outputs):
                    gain += weights[place, output] ** 2
                use = (gain / max(inverse[place, place], 1e-300) - tolls[alive[place]]) / sizes[alive[place]]
                if worst < 0 or use + 1e-6 * abs(use) + 1e-12 < least:
                    worst, least = place, use
        order[step], uses[step] = alive[worst], least
        holds[above[alive[worst]]] -= 1
        for a in range(size):
            column[a] = inverse[worst, a]
        for a in range(size):
            if a != worst:
                factor = column[a] / column[worst]
                for output in range(outputs):
                    weights[a, output] -= factor * weights[worst, output]
                for b in range(size):
                    inverse[a, b] -= factor * column[b]
        last = size - 1  # takes the dropped term's place, so that the living terms stay packed
        alive[worst] = alive[last]
        for output in range(outputs):
            weights[worst, output], cross[worst, output] = weights[last, output], cross[last, output]
        for a in range(size):
            inverse[worst, a], gram[worst, a] = inverse[last, a], gram[last, a]
        for a in range(size):
            inverse[a, worst], gram[a, worst] = inverse[a, last], gram[a, last]
    return order, uses, errors
