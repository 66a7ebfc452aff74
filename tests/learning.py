"""Arrays as the learner's rows, without a database."""

import numpy as np

from murena.learn.design import MAX_POINTS, design_for, summarize
from murena.learn.memory import MemoryRows
from murena.model.scope import BLOCKS


def rows_of(values, target, categories=None, classes=0, blocks=None):
    """`categories` gives the names for some variables by number. Their values, and classes, count from 1."""
    values, target = [np.array(each, float) for each in values], np.array(target, float)
    names = [(categories or {}).get(number) for number in range(len(values))]
    summaries = [summarize(each, MAX_POINTS) for each in values]
    design = design_for(summaries, names, classes or summarize(target, MAX_POINTS))
    return MemoryRows.of(design, values, target, 1 + (np.arange(len(target)) if blocks is None else blocks) % BLOCKS)


def others(rows, values, target):
    """More rows under the same design."""
    values = [np.array(each, float) for each in values]
    return MemoryRows.of(rows.design, values, np.array(target, float), np.ones(len(target)))


def predicted(rows, pieces):
    """In the target's units."""
    return rows.design.centre + rows.design.scale * rows.predict(pieces)[:, 0]


def gram_of(*columns):
    """Of a constant and these columns."""
    table = np.column_stack([np.ones(len(columns[0])), *columns])
    return table.T @ table


def least_squares(predictors, target):
    """The coefficients, with the intercept first, and the residual sum of squares."""
    table = np.column_stack([np.ones(len(target)), *predictors])
    coefficients = np.linalg.lstsq(table, target)[0]
    return coefficients, float(np.sum((target - table @ coefficients) ** 2))
