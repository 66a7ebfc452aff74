"""SMOTI's regression steps, on a node's Gram matrix. Its places are the constant, the predictors and the outputs."""

import numpy as np

from murena.learn.design import Floats, Ints
from murena.learn.kernels import kernel


@kernel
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


@kernel
def _times(sparse: Floats, dense: Floats) -> Floats:
    """(sparse @ dense).T"""
    product = np.zeros((len(sparse), dense.shape[1]))
    for row in range(len(sparse)):
        for place in range(len(dense)):
            factor = sparse[row, place]
            if factor != 0:
                for column in range(dense.shape[1]):
                    product[row, column] += factor * dense[place, column]
    return product.T.copy()


@kernel
def take_steps(
    gram: Floats, transform: Floats, doubts: Floats, outputs: int, charge: float, price: float, most: int
) -> tuple[Ints, float, Floats, Floats]:
    """`choose_lines` on the current variables: the rows of `transform`, as weights on the places of `gram`.

    Returns the steps, the residual sum of squares, the variables afterwards, and what one more step on each would gain.
    The outputs and the unused predictors end as residuals. A used predictor starts again from its original values, so
    that it can return below a split as a local correction.
    """
    size = len(gram)
    local = _times(transform, _times(transform, gram))
    chosen, work = np.zeros(1 + most, np.int64), np.zeros((most + outputs + 2, size))
    places = np.arange(size * size).reshape(size, size)
    usable = doubts.ravel().copy()
    for place in range(size):  # what is constant here can have a residual that varies, but has no slope of its own
        usable[place] *= gram[place, place] - gram[0, place] ** 2 / gram[0, 0] > 1e-9 * gram[0, 0]
    rss, count = choose_lines(local.ravel(), places, usable, outputs, charge, price, chosen[1:], work)
    after = transform.copy()
    for step, taken in enumerate(chosen[: 1 + count]):  # the constant first
        for row in range(size):
            if row != taken:
                slope = local[row, taken] / (local[taken, taken] + 1e-14 * gram[0, 0])
                for later in chosen[step + 1 : 1 + count]:
                    local[row, later] -= slope * local[taken, later]
                for place in range(size):
                    after[row, place] -= slope * after[taken, place]
    for taken in chosen[: 1 + count]:
        for place in range(size):
            after[taken, place] = place == taken
    return chosen[1 : 1 + count], rss, after, work[0]


@kernel
def likeliest(scores: Floats, most: int, floor: float) -> Ints:
    """The places of the best scores above a floor. Those that differ only by the order of summation keep theirs."""
    left, found = scores.astype(np.float32), np.empty(most, np.int64)
    for count in range(most):
        best = -1
        for place in range(len(left)):
            if left[place] > floor and (best < 0 or left[place] > left[best]):
                best = place
        if best < 0:
            return found[:count]
        found[count], left[best] = best, -np.inf
    return found


@kernel
def likely_lines(gram: Floats, residuals: Floats, gains: Floats, noise: float, most: int) -> Ints:
    """The predictors that a node's children are likeliest to regress on: those that matter here, then the first."""
    effects = np.full(len(gram) - len(residuals), -1.0)
    for place in range(1, len(effects)):
        spread = gram[place, place] - gram[0, place] ** 2 / gram[0, 0]
        if spread > 1e-6 * gram[0, 0]:
            effect = 0.0
            for residual in residuals:
                effect += residual[place] ** 2 * spread
            effect = max(effect, gains[place])
            effects[place] = effect if effect >= 4 * noise else 0.0
    return likeliest(effects, most, -0.5)


@kernel
def whitened(gram: Floats, places: Ints) -> Floats:
    """The constant, and these predictors made uncorrelated with a variance of one, as weights on all places."""
    count = gram[0, 0]
    forms = np.zeros((1 + len(places), len(gram)))
    forms[0, 0] = 1.0
    for row, place in enumerate(places, 1):
        mean = gram[0, place] / count
        forms[row, 0], forms[row, place] = -mean, 1.0
        variance = (gram[place, place] / count - mean**2) * 1.001  # a little more, in case two are collinear
        for earlier in range(1, row):
            shared = forms[earlier, 0] * mean
            for other in places[:earlier]:
                shared += forms[earlier, other] * gram[other, place] / count
            variance -= shared**2
            for column in range(len(gram)):
                forms[row, column] -= shared * forms[earlier, column]
        for column in range(len(gram)):
            forms[row, column] /= np.sqrt(variance)
    return forms
