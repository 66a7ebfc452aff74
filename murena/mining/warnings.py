"""What a user should hear about a model beyond its error: a likely leak, too few rows, or no related tables."""

import numpy as np

from murena.learn.design import Floats
from murena.learn.sums import Gram, Source, ints, totals
from murena.mining.recipe import Recipe
from murena.mining.survey import Survey
from murena.model.features import Aggregate, Feature, Ratio, aggregates_of, refs_of
from murena.model.model import Model
from murena.model.wording import ModelWording, column_name, table_name

_ALL_BUT = 0.98  # of the variance
_SUSPECTS = 3
_FEW_ROWS = 200


def notes(survey: Survey, model: Model, recipe: Recipe, sample: Source) -> list[str]:
    found = []
    if not survey.roles.links and len(survey.catalog.tables) > 1:
        found.append(
            f"No foreign keys were found, so only {table_name(survey.scope.table)} was used. "
            "`murena schema` proposes links to pass as --link."
        )
    is_corrected = not (model.classes or model.boosted)
    if model.rows < _FEW_ROWS and not is_corrected and any(aggregates_of(feature) for feature in model.features):
        found.append(
            f"These {model.rows} rows chose the features too, so the validation error may be too low. "
            "`murena evaluate --folds 10` repeats the whole search without each fold."
        )
    words = ModelWording(model)
    for number in np.argsort([-profile.importance for profile in model.profiles])[:_SUSPECTS]:
        feature = model.features[number]
        if (share := _explained(sample, recipe.features.index(feature))) > _ALL_BUT:
            found.append(
                f"{words.features[number]} alone gives {share:.1%} of the target. If it is not known at the time of "
                f"prediction, mine again with --exclude {_culprit(feature)}"
            )
    return found


def _explained(sample: Source, variable: int) -> float:
    """The share of the outputs' variance that a line on the variable explains, or the means of its bins do."""
    design = sample.design
    lines, outputs = design.columns_of([variable]), len(design.outputs)
    gram, bins = sample.sums([Gram((), ints([0, *lines, *design.outputs])), totals((), [variable], design.outputs)])
    squares, count = float(np.trace(gram[-outputs:, -outputs:])), gram[0, 0]
    variance = squares - gram[0, -outputs:] @ gram[0, -outputs:] / count
    cross = gram[:-outputs, -outputs:]
    by_line = squares - np.sum(cross * np.linalg.lstsq(gram[:-outputs, :-outputs], cross, rcond=1e-10)[0])
    filled: Floats = bins[0][bins[0, :, 0] > 0]
    by_bins = squares - np.sum(filled[:, 1:] ** 2 / filled[:, :1])
    left = by_line if count < 2 * len(filled) + 10 else min(by_line, by_bins * count / (count - len(filled)))
    return float(1 - left / variance) if variance > 1e-9 * count else 0.0


def _culprit(feature: Feature) -> str:
    feature = feature.numerator if isinstance(feature, Ratio) else feature
    if ref := next(refs_of(feature), None):
        return column_name(ref.column)
    assert isinstance(feature, Aggregate)
    return table_name(feature.graph.path[-1].table)
