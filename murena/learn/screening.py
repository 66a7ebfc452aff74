"""How much of a tree's residual each candidate variable could explain, everywhere or in one branch."""

from collections.abc import Sequence

import numpy as np

from murena.learn.design import Floats
from murena.learn.regression import Learnt
from murena.learn.smoti import step_gains
from murena.learn.sums import Gram, Histogram, Piece, Source, best_first, ints

_LOCAL_CHARGE = 7.0  # for picking a branch as well as a variable
_BROAD_RIDGE, _BROAD_DOUBT = 3.0, 8  # in a regressor's own variances, and the power of its trust that divides them
_COPY = 0.995  # a correlation


def scores(source: Source, guide: Learnt, variables: Sequence[int]) -> Floats:
    """For each variable, its best gain as a multiple of the residual variance: about an F statistic."""
    design, pieces = source.design, guide.fit.pieces
    outputs, candidates = len(design.outputs), design.columns_of(variables)
    used = sorted({int(column) for piece in pieces for column in piece.columns})
    against = ints([*used, *design.outputs])
    columns = ints([*against, *candidates])
    residuals = [_residual(piece, used, outputs) for piece in pieces]
    requests: list[Gram | Histogram] = []
    for piece, residual in zip(pieces, residuals, strict=True):
        pairs = np.column_stack([np.zeros(1 + outputs, np.int64), np.arange(1 + outputs)])
        forms = np.vstack([np.eye(1, len(against)), residual])
        requests += [
            Histogram(piece.region, ints(variables), against, forms, pairs),
            Gram(piece.region, columns, len(against)),
        ]
    answers = source.sums(requests)
    binned, products = answers[0::2], answers[1::2]
    known = len(against)
    # [leaf, output, column]: each column's product with the residual
    pulls = np.array([residual @ each[:, :-1].T for residual, each in zip(residuals, products, strict=True)])
    rss = sum(float(np.sum(pull[:, :known] * residual)) for pull, residual in zip(pulls, residuals, strict=True))
    whole, count = sum(products[1:], products[0]), sum(each[0, 0] for each in products)
    noise = max(rss / count, 1e-10)

    # A line over all rows, net of the predictors in use, so that a better form of one of them is noticed.
    inverse = np.linalg.inv(whole[: len(used), : len(used)] + 1e-8 * count * np.eye(len(used)))
    shared, pull = whole[known:, : len(used)], pulls.sum(axis=0)
    spread = whole[known:, -1] - np.einsum("ij,ij->i", shared @ inverse, shared)
    net = pull[:, known:] - pull[:, : len(used)] @ inverse @ shared.T
    lines = (net**2).sum(axis=0) / (np.maximum(spread, 0.0) + 1e-4 * whole[known:, -1] + 1e-9 * count)
    owners = [design.variable_of(column) for column in candidates]
    trust, luck = design.trust[owners], design.luck[owners] * noise / outputs
    lines = lines * trust - luck
    steps = step_gains(sum(binned[1:], binned[0]), 1 + outputs, design, ints(variables), 8.0, noise / outputs)
    if len(pieces) > 1:
        price = (_LOCAL_CHARGE + outputs - 1) / outputs * noise
        local_lines = [
            _line_gains(each[known:], each[0, 0], p[:, known:], p[:, 0])
            for each, p in zip(products, pulls, strict=True)
        ]
        local_steps = [step_gains(each, 1 + outputs, design, ints(variables), 8.0, noise / outputs) for each in binned]
        lines = np.maximum(lines, np.maximum(np.array(local_lines) * trust - luck - price, 0.0).sum(axis=0))
        steps = np.maximum(steps, np.maximum(np.array(local_steps) - price, 0.0).sum(axis=0))
    place_of = {variable: place for place, variable in enumerate(variables)}
    np.maximum.at(steps, ints([place_of[owner] for owner in owners]), lines)
    return np.maximum(steps, 0.0) / noise


def broad_ranking(source: Source, most: int) -> list[int]:
    """The variables with the steepest slopes in one heavily shrunk line on them all, the simple ones shrunk least.

    Variables that say much the same share a slope and all rank well, where a tree would take only the luckiest.
    """
    design, outputs = source.design, len(source.design.outputs)
    lines = [column for column, each in enumerate(design.regressors, 1) if each.input.form in ("value", "capped")]
    owners = [design.variable_of(column) for column in lines]
    (gram,) = source.sums([Gram((), ints([0, *lines, *design.outputs]))])
    centred = gram[1:, 1:] - np.outer(gram[0, 1:], gram[0, 1:]) / gram[0, 0]
    sizes = np.sqrt(np.maximum(centred.diagonal(), 1e-9 * gram[0, 0]))
    correlations = centred / np.outer(sizes, sizes)
    among, ridges = correlations[:-outputs, :-outputs], _BROAD_RIDGE / design.trust[owners] ** _BROAD_DOUBT
    slopes = np.linalg.solve(among + np.diag(ridges), correlations[:-outputs, -outputs:])
    found: list[int] = []
    is_copy = np.zeros(len(lines), bool)
    for place in best_first((slopes**2).sum(axis=1)):
        if not is_copy[place] and owners[place] not in found:
            found.append(owners[place])
            is_copy |= np.abs(among[place]) > _COPY
    return found[:most]


def _residual(piece: Piece, used: list[int], outputs: int) -> Floats:
    forms = np.hstack([np.zeros((outputs, len(used))), np.eye(outputs)])
    forms[:, np.searchsorted(used, piece.columns)] = -piece.weights.T
    return forms


def _line_gains(products: Floats, count: float, pulls: Floats, total: Floats) -> Floats:
    spread = products[:, -1] - products[:, 0] ** 2 / count
    centred = pulls - np.outer(total, products[:, 0]) / count
    gains: Floats = (centred**2).sum(axis=0) / (np.maximum(spread, 0.0) + 1e-6 * count)
    return gains
