"""How far each variable's apparent gains can be believed.

Rows of one day or one parent share their luck, so a variable that is constant within such groups has far fewer
independent cases than rows. Comparing its sums from group to group measures that (the design effect). The same
measure catches a variable whose fit rests on a few wild rows.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from murena.learn.design import Design, Floats
from murena.learn.sums import FOLD, Histogram, Piece, Source, ints

SLACK = 2.0  # the measure is itself noisy, and uneven noise alone raises it
LUCK = 4.0  # variances: what the best of several useless variables gains


def with_trust(
    source: Source, pieces: Sequence[Piece], priors: Floats, tolls: Floats | float, times: Sequence[int]
) -> Design:
    """`pieces` give the residual, `priors` are the variables' trust, and `tolls` are added to their luck.

    Groups are the blocks that folds are made of, and the bins of each variable in `times`.
    """
    design = source.design
    lines, outputs = len(design.regressors), min(len(design.outputs), 3)
    x, r = np.arange(1, 1 + lines), np.arange(1 + lines, 1 + lines + outputs)
    firsts = np.concatenate([[0], np.zeros_like(r), r, np.zeros_like(x), x, np.tile(x, outputs)])
    seconds = np.concatenate([[0], r, r, x, x, np.repeat(r, lines)])
    requests = []
    for piece in pieces:
        forms = np.eye(1 + lines + outputs)
        forms[1 + lines :, piece.columns] -= piece.weights[:, :outputs].T
        pairs = np.column_stack([firsts, seconds])
        requests.append(Histogram(piece.region, ints([FOLD, *times]), ints(range(len(forms))), forms, pairs))
    first, *others = source.sums(requests)
    effects = np.max([_design_effects(groups, lines, outputs) for groups in sum(others, first)], axis=0)
    variables = ints([regressor.input.feature for regressor in design.regressors])
    means = np.bincount(variables, effects, len(priors)) / np.maximum(np.bincount(variables, None, len(priors)), 1)
    luck = (tolls + LUCK * np.maximum(means / SLACK - 1, 0.0)).round(2).tolist()
    judged = zip(design.variables, priors.tolist(), luck, strict=True)
    return replace(design, variables=tuple(replace(each, trust=trust, luck=lucky) for each, trust, lucky in judged))


def _design_effects(sums: Floats, lines: int, outputs: int) -> Floats:
    """For each regressor, the variance of its slope across groups, over what independent rows would give."""
    count, r, rr, x, xx, xr = np.split(sums, np.cumsum([1, outputs, outputs, lines, lines]), axis=1)
    rows, groups = count.sum(), np.count_nonzero(count)
    mean_x, mean_r = x.sum(axis=0) / rows, r.sum(axis=0) / rows
    spread = xx - 2 * mean_x * x + mean_x**2 * count  # [group, regressor]
    pull = (
        xr.reshape(len(sums), outputs, lines) - mean_x * r[:, :, None] - mean_r[:, None] * (x - mean_x * count)[:, None]
    )
    total = np.maximum(spread.sum(axis=0), 1e-9)
    scatter = ((pull - spread[:, None] * pull.sum(axis=0) / total) ** 2).sum(axis=(0, 1))
    noise = max(float(rr.sum() / rows - mean_r @ mean_r), 1e-12)
    # Groups that hold most of a regressor's spread have also been fitted most closely.
    left = np.maximum(1 - ((spread / total) ** 2).sum(axis=0), 0.1)
    return scatter / (total * noise * left) if groups > 1 else np.ones(lines)
