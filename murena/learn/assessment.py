"""Held-out errors: the scores that `mine` prints, and the prediction intervals."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from murena.errors import DataError
from murena.learn.design import Design, Floats
from murena.learn.grower import Sprout, grow
from murena.learn.hierarchy import Hierarchy
from murena.learn.smoti import Rules, Smoti
from murena.learn.sums import Gram, Rows, ints, totals
from murena.model.model import Validation

COVERAGE = 0.9
_LEAST_ROWS = 120  # fewer do not pin down a 5% tail
_MOST_ZONES = 6
_ZONE_RULES = Rules(
    split_charge=20.0, least_gain=0.004, least_leaf=_LEAST_ROWS, most_steps=0, child_lines=0, look_ahead=0
)
_CALIBRATION_GROUPS = 20


@dataclass(frozen=True, eq=False)
class Zones:
    """Parts of the data in which the errors differ in size."""

    root: Sprout
    offsets: list[tuple[float, float]]
    """For each leaf: from the prediction to the ends of its interval, in the target's units."""


def error_edges() -> tuple[float, ...]:
    """Steps of 14% from a ten-millionth of the target's deviation, so that any size of error is resolved."""
    sizes = 1e-6 * 1.145 ** np.arange(126)
    return (*(-sizes[::-1]).tolist(), *sizes.tolist())


def regression_validation(errors: Rows, factor: float, baseline: Rows, method: str, design: Design) -> Validation:
    """From `Rows.errors`: the model's, which count as larger by `factor`, and the plain mean's."""
    model, mean = (each.sums([Gram((), ints([0, 1, 2, 3]))])[0] for each in (errors, baseline))
    count = _some(float(model[0, 0]))
    variance = (model[1, 1] + 2 * model[1, 2] + model[2, 2]) / count - ((model[0, 1] + model[0, 2]) / count) ** 2

    def scores(gram: Floats, times: float) -> dict[str, float]:
        squared, size = float(times**2 * gram[3, 3] / count), float(times * gram[0, 3] / count)
        r2 = 1 - squared / variance if variance > 1e-12 else 0.0
        return {"rmse": design.scale * squared**0.5, "mae": design.scale * size, "r2": float(r2)}

    calibration = _calibration(errors, design.centre, design.scale)
    return Validation(method, round(count), scores(model, factor), scores(mean, 1.0), calibration=calibration)


def zones(errors: Rows, variables: Sequence[int], scale: float) -> Zones:
    design = errors.design
    (root,) = grow(errors, Smoti(design, _ZONE_RULES, variables, []), [()], _MOST_ZONES)
    signed = len(design.variables) - 2
    counts = errors.sums([totals(leaf.region, [signed], []) for leaf in root.leaves()])
    edges = np.array(design.variables[signed].edges)
    offsets = []
    for each in counts:
        below, rows = np.cumsum(each[0, 1:, 0])[: len(edges)], each.sum()
        # A new row falls outside the k most extreme of n with probability k / (n + 1).
        tail = max((1 - COVERAGE) / 2 * (rows + 1) - 0.5, 0.5)
        low, high = np.interp([tail, rows - tail], below, edges)
        offsets.append((scale * min(float(low), 0.0), scale * max(float(high), 0.0)))
    return Zones(root, offsets)


def class_validation(
    held_out: Sequence[tuple[Floats, Floats]], prior: Floats, hierarchy: Hierarchy, method: str
) -> Validation:
    """`held_out` pairs predicted probabilities with the class counts of the rows that got them."""
    classes = hierarchy.classes
    shares, counts = (np.array([pair[part] for pair in held_out]) for part in (0, 1))
    rows = _some(float(counts.sum()))
    confusion = np.zeros((len(classes), len(classes)))
    np.add.at(confusion, shares.argmax(axis=1), counts)

    def scores(shares: Floats, counts: Floats) -> dict[str, float]:
        if hierarchy.is_flat:
            right = counts[np.arange(len(counts)), shares.argmax(axis=1)].sum()
        else:
            answers = [hierarchy.answer(each)[0] for each in shares]
            right = (counts * [[answer in hierarchy.paths[label] for label in classes] for answer in answers]).sum()
        loss = -(counts * np.log(np.maximum(shares, 1e-12))).sum()
        return {"accuracy": float(right / rows), "log_loss": float(loss / rows) + 0.0}

    baseline = scores(prior[None], counts.sum(axis=0)[None])
    table = tuple(map(tuple, confusion.T.round().astype(int).tolist()))
    return Validation(method, round(rows), scores(shares, counts), baseline, table)


def _some(rows: float) -> float:
    if not rows:
        raise DataError("None of the sampled rows is held out, so the model cannot be validated. Raise --sample.")
    return rows


def _calibration(errors: Rows, centre: float, scale: float) -> tuple[tuple[float, float, float, float], ...]:
    request = totals((), [len(errors.design.variables) - 1], [1, 2])
    forms = np.array([[1.0, 0, 0], [0, 0, 1], [0, 1, 1]])  # the count, the prediction and the target
    sums = errors.sums([replace(request, forms=forms, pairs=ints([0, 0, 0, 1, 0, 2, 2, 2]).reshape(-1, 2))])[0][0]
    group = (_CALIBRATION_GROUPS * (np.cumsum(sums[:, 0]) - sums[:, 0]) / sums[:, 0].sum()).astype(int)
    found = []
    for rows, predicted, actual, squares in (sums[group == each].sum(axis=0).tolist() for each in np.unique(group)):
        if rows:
            spread = max(squares / rows - (actual / rows) ** 2, 0.0) ** 0.5
            found.append((rows, centre + scale * predicted / rows, centre + scale * actual / rows, scale * spread))
    return tuple(found)
