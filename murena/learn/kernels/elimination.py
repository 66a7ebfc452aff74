"""Backward elimination of a fitted tree's terms."""

import numpy as np

from murena.learn.design import Floats, Ints
from murena.learn.kernels import kernel


@kernel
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
