"""evaluate and compare."""

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from murena.compile import evaluation, keys, quoting
from murena.database.connection import Session
from murena.errors import DataError, InputError
from murena.learn.hierarchy import Hierarchy
from murena.model.model import Model
from murena.model.wording import ModelWording
from murena.results import Comparison, Drift, Evaluation, Level
from murena.store.versions import Stored

log = logging.getLogger("murena")

MOST_FOLDS = 100
_SIGNIFICANT = 0.05

Cells = Counter[tuple[str, str]]
"""Rows by true and predicted label."""


@dataclass(frozen=True)
class _Sums:
    """The row of `compile.evaluation.evaluation`."""

    rows: int
    bins: list[list[int]]
    errors: list[Any]
    auc: float | None


def evaluate(session: Session, stored: Stored, where: str | None) -> Evaluation:
    model = stored.usable_model()
    sums = _measure(session, model, where)
    if not sums.rows:
        raise DataError(f"There are no rows to evaluate. {'Widen --where.' if where else 'The table is empty.'}")
    return replace(_summary(stored, [sums]), drift=_drift(model, sums))


def cross_validate(session: Session, stored: Stored, where: str | None, folds: int) -> Evaluation:
    """The whole recipe, the search for features included, is run once without each fold."""
    from murena.api.mining import recipe  # late: plain evaluation needs no kernels
    from murena.mining.mine import mine
    from murena.mining.population import population_of
    from murena.mining.survey import survey

    if not 2 <= folds <= MOST_FOLDS:
        raise InputError(f"--folds is a number from 2 to {MOST_FOLDS}, not {folds}.")
    options, parts = recipe(stored, {}), []
    given = [quoting.user_condition(each) for each in (options.where, where) if each]
    training = population_of(session, survey(session, options)).training
    for fold in range(folds):
        log.info("Fold %d of %d", fold + 1, folds)
        held_out = training.in_outer_fold(fold, folds)
        model = mine(session, replace(options, where=quoting.every([*given, f"not ({held_out})"])), None).model
        parts.append(_measure(session, model, quoting.every([*given, held_out])))
    return replace(_summary(stored, parts), folds=folds)


def compare(session: Session, labels: tuple[str, str], first: Stored, second: Stored, where: str | None) -> Comparison:
    a, b = first.usable_model(), second.usable_model()
    if (
        len(
            {
                (each.about.target, each.about.task, tuple(c.name for c in each.model.scope.key))
                for each in (first, second)
            }
        )
        > 1
    ):
        raise InputError(
            f"{labels[0]} is a {a.task} of {first.about.target} and {labels[1]} a {b.task} of {second.about.target}. "
            "Compare models with the same target, task and key."
        )
    with session.attempt("Cannot compare these rows"):
        rows, loss_a, loss_b, wins_a, wins_b, total, squares, ranks = session.row(
            evaluation.comparison(a, b, keys.where(where))
        )
    if not rows:
        raise DataError("No row to compare has a known target. Widen --where.")
    p_value = _wilcoxon(wins_a + wins_b, total, squares, ranks)
    better = labels[total > 0] if p_value < _SIGNIFICANT else None
    loss = "error rate" if a.classes else "mean absolute error"
    return Comparison(*labels, rows, loss, loss_a, loss_b, wins_a, wins_b, p_value, better)


def _wilcoxon(pairs: int, total: float, squares: float, ranks: list[float]) -> float:
    if not pairs:
        return 1.0
    if pairs > evaluation.FEW_PAIRS:
        return math.erfc(abs(total) / math.sqrt(2 * squares))
    from scipy.stats import wilcoxon  # slow to load

    return float(wilcoxon(ranks).pvalue)


def _measure(session: Session, model: Model, where: str | None) -> _Sums:
    with session.attempt("Cannot evaluate these rows"):
        return _Sums(*session.row(evaluation.evaluation(model, keys.where(where))))


def _summary(stored: Stored, parts: Sequence[_Sums]) -> Evaluation:
    about, model = stored.about, stored.model
    if not model.classes:
        errors = [part.errors for part in parts if part.errors[0]]
        rows = sum(int(each[0]) for each in errors)
        return Evaluation(about.name, about.version, rows, _regression_scores(errors) if rows else {}, {}, [], [])
    cells: Cells = Counter()
    loss = 0.0
    for truth, prediction, count, cell_loss in (cell for part in parts for cell in part.errors):
        cells[truth, prediction] += count
        loss += cell_loss
    confusion: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for (truth, prediction), count in sorted(cells.items()):
        confusion[truth][prediction] = count
    rows, scores = cells.total(), {}
    levels: list[Level] = []
    if rows:
        scores = {"accuracy": sum(n for (a, b), n in cells.items() if a == b) / rows, "log_loss": loss / rows}
    if areas := [part.auc for part in parts if part.auc is not None]:
        scores["auc"] = sum(areas) / len(areas)
    if rows and model.hierarchy:
        overall, levels = _hierarchy_scores(model, cells)
        scores |= {"exact": scores["accuracy"], **overall}
    return Evaluation(about.name, about.version, rows, scores, dict(confusion), levels, [])


def _regression_scores(parts: list[list[float]]) -> dict[str, float]:
    rows = sum(part[0] for part in parts)
    squared, absolute, bias, mean, within, covered = (
        sum(part[0] * part[place] for part in parts) / rows for place in range(1, 7)
    )
    variance = within + sum(part[0] * (part[4] - mean) ** 2 for part in parts) / rows
    r2 = {"r2": 1 - squared / variance} if variance else {}
    return {"rmse": math.sqrt(squared), "mae": absolute, **r2, "bias": bias, "coverage": covered}


def _hierarchy_scores(model: Model, cells: Cells) -> tuple[dict[str, float], list[Level]]:
    """An answer is right if it is the true label or one above it. A label that is new since mining is a root."""
    known = Hierarchy.from_pairs(model.hierarchy, model.classes).paths
    paths = [(known.get(truth, (truth,)), known.get(answer, (answer,)), n) for (truth, answer), n in cells.items()]
    right = [(truth, answer, n) for truth, answer, n in paths if answer[-1] in truth]
    overall = {
        "accuracy": sum(n for _, _, n in right),
        "specificity": sum(n * min(len(answer) / len(truth), 1) for truth, answer, n in paths),
        "credit": sum(n * len(answer) / len(truth) for truth, answer, n in right),
    }
    levels = []
    for level in range(1, max(len(truth) for truth, _, _ in paths) + 1):
        deep = [(truth[level - 1], answer[level - 1 : level], n) for truth, answer, n in paths if len(truth) >= level]
        rows, answered = sum(n for _, _, n in deep), sum(n for _, answer, n in deep if answer)
        correct = sum(n for truth, answer, n in deep if truth in answer)
        levels.append(Level(level, rows, answered / rows, correct / answered if answered else None))
    return {name: total / cells.total() for name, total in overall.items()}, levels


def _drift(model: Model, sums: _Sums) -> list[Drift]:
    counts = {(feature, place): count for feature, place, count in sums.bins}
    found = []
    for feature, (words, profile) in enumerate(zip(ModelWording(model).features, model.profiles, strict=True)):
        pairs = [(share, counts.get((feature, place), 0) / sums.rows) for place, share in enumerate(profile.shares)]
        # An empty bin counts as half a row of the smaller side, so that the index stays finite.
        floor = 0.5 / max(min(model.rows, sums.rows), 1)
        pairs = [(max(then, floor), max(now, floor)) for then, now in pairs if then or now]
        index = sum((now - then) * math.log(now / then) for then, now in pairs)
        chance = (len(pairs) - 1) * (1 / sums.rows + 1 / max(model.rows, 1))
        if pairs:
            found.append(Drift(words, max(index - chance, 0.0)))
    return sorted(found, key=lambda each: -each.psi)
