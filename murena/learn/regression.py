"""One model tree: grown on every training part and on all rows, then pruned as the held-out parts suggest."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from murena.learn.design import Design, Floats, Ints
from murena.learn.fitting import Fit, Terms
from murena.learn.grower import Sprout, grow
from murena.learn.pruning import Elimination, Setting, charges_between, choose, lift_shared_steps
from murena.learn.smoti import Rules, Smoti
from murena.learn.sums import Gram, Histogram, Piece, Source, held_out_parts, ints, moved

DEFAULT_LEAVES = 48
RULES = Rules()
SMALL_TABLE_RULES = replace(RULES, split_shortlist=8)
"""Few rows rank the splits unsurely, and a closer look at more of them costs little."""
LEAST_CHARGE, MOST_CHARGE = 1.0, 16.0
"""In residual variances. Held-out rows that ask for more than the most have drifted, which no size of tree mends."""
_FEW_ROWS_A_LINE = 5
_USUAL_CHARGE = 4.0  # to count screened variables by, before the charge is chosen
_SCREENED_ROWS = 2.0  # measured against searches that were repeated without each fold
_WELL_SAMPLED = 150  # rows for each column
NEGLIGIBLE = 0.002  # of the residual sum of squares: on a large table, terms up to this may go however significant


@dataclass(frozen=True, eq=False)
class Learnt:
    fit: Fit
    columns: Ints
    """The columns of the Gram matrices in the tree."""
    ridge: float
    noise: float
    """The residual variance of the tree before pruning."""
    held_out: list[Piece]
    """For held-out rows, the predictions of trees that never saw them."""


def smoti_for(design: Design, variables: Sequence[int], rules: Rules | None = None) -> Smoti:
    return Smoti(design, rules or RULES, variables, design.columns_of(variables))


def learn_tree(source: Source, folds: int, max_leaves: int | None) -> Learnt:
    """`folds` is how many folds are held out in turn, or 1 for a single held-out part."""
    design, parts = source.design, held_out_parts(folds)
    criterion = smoti_for(design, range(len(design.variables)), SMALL_TABLE_RULES if folds > 1 else RULES)
    outputs = len(design.outputs)
    columns, limit = criterion.columns, max_leaves or DEFAULT_LEAVES
    room = 1 if limit == 1 else max(limit, min(2 * limit, DEFAULT_LEAVES))
    whole, *trees = grow(source, criterion, [(), *((part.opposite(),) for part in parts)], room)
    checked = [(tree, part) for tree, part in zip(trees, parts, strict=True) if tree.count]
    values = [column for column, each in enumerate(design.regressors, 1) if each.input.form == "value"]
    for tree in (whole, *(tree for tree, _ in checked)):
        if whole.count < _FEW_ROWS_A_LINE * len(values):  # the first steps win by luck, so pruning starts from all
            tree.steps = list(dict.fromkeys(tree.steps + values))
        lift_shared_steps(tree, columns, design)
    grams = iter(
        source.sums([Gram(moved(leaf.region, part), columns) for tree, part in checked for leaf in tree.leaves()])
    )
    held_out = [[next(grams) for _ in tree.leaves()] for tree, _ in checked]
    trials = [
        Elimination(Terms(tree, columns, design), limit, leaves)
        for (tree, _), leaves in zip(checked, held_out, strict=True)
    ]
    if len(trials) == 1:  # the latest rows, if there is a time
        trials[0].forgive_level()
    terms = Terms(whole, columns, design)
    squares = float(np.trace(whole.gram[-outputs:, -outputs:]))
    noise = _noise(terms, squares)
    unseen = sum(float(np.trace(gram[-outputs:, -outputs:])) for leaves in held_out for gram in leaves)
    charges = charges_between(LEAST_CHARGE * noise, noise * max(MOST_CHARGE, NEGLIGIBLE * whole.count))
    nested = Elimination(terms, limit)
    setting = choose(trials, unseen, charges, flattery(nested.pruned(Setting(_USUAL_CHARGE * noise, 1.0)), design))
    pieces = [
        replace(piece, region=moved(piece.region, part))
        for trial, (_, part) in zip(trials, checked, strict=True)
        for piece in Terms(trial.pruned(setting), columns, design).fit(setting.ridge).pieces
    ]
    fit = Terms(nested.pruned(setting), columns, design).fit(setting.ridge)
    return Learnt(fit, columns, setting.ridge, noise, pieces)


def flattery(root: Sprout, design: Design) -> float:
    """By about what factor the RMSE on new rows exceeds that on the rows for which a tree's variables were screened.

    A variable that wins among hundreds has fitted a few rows' worth of noise, in the held-out folds as well.
    """
    screened = sum(design.variables[variable].screened for variable in root.variables(design))
    return math.exp(_SCREENED_ROWS * screened / root.count)


def quick_tree(
    source: Source, variables: Sequence[int], max_leaves: int, charge: float, rules: Rules | None = None
) -> Learnt:
    """A tree pruned at a fixed multiple of the noise, with no validation."""
    criterion, outputs = smoti_for(source.design, variables, rules), len(source.design.outputs)
    (root,) = grow(source, criterion, [()], max_leaves)
    lift_shared_steps(root, criterion.columns, source.design)
    terms = Terms(root, criterion.columns, source.design)
    noise = _noise(terms, float(np.trace(root.gram[-outputs:, -outputs:])))
    setting = Setting(charge * noise, 1.0)
    fit = Terms(Elimination(terms, max_leaves).pruned(setting), criterion.columns, source.design).fit(setting.ridge)
    return Learnt(fit, criterion.columns, setting.ridge, noise, [])


def line_fit(source: Source) -> list[Piece]:
    return quick_tree(source, range(len(source.design.variables)), 1, 10.0, replace(RULES, most_steps=12)).fit.pieces


def refit(learnt: Learnt, source: Source, *, weighted: bool = False) -> Learnt:
    """The same tree, with its coefficients fitted on the rows of another source, which may be `weighted` anew.

    A leaf with a large sample already knows how its regressors vary together. It asks only for their products with
    the residual, which are far fewer sums, and so takes one Newton step.
    """
    outputs, leaves = source.design.outputs, list(zip(learnt.fit.root.leaves(), learnt.fit.pieces, strict=True))
    asked = [np.concatenate([piece.columns, outputs]) for _, piece in leaves]
    columns = np.unique(np.concatenate(asked))
    requests = [
        _pulls(piece, each) if not weighted and leaf.count > _WELL_SAMPLED * len(each) else Gram(piece.region, each)
        for (leaf, piece), each in zip(leaves, asked, strict=True)
    ]
    grams = [
        answer if isinstance(request, Gram) else _scaled_up(leaf, piece, learnt.columns, answer[0, 0])
        for (leaf, piece), request, answer in zip(leaves, requests, source.sums(requests), strict=True)
    ]
    answers = zip(requests, grams, strict=True)

    def copy(sprout: Sprout) -> Sprout:
        if sprout.children:
            yes, no = map(copy, sprout.children)
            return replace(sprout, gram=yes.gram + no.gram, children=(yes, no))
        request, answer = next(answers)
        gram, places = np.zeros((len(columns), len(columns))), np.searchsorted(columns, request.columns)
        gram[places[:, None], places] = answer
        return replace(sprout, gram=gram)

    fit = Terms(copy(learnt.fit.root), columns, source.design).fit(learnt.ridge)
    return replace(learnt, fit=fit, columns=columns)


def _pulls(piece: Piece, columns: Ints) -> Histogram:
    """The count, and the residual's products with the constant, each regressor and itself."""
    forms = np.eye(len(columns))
    forms[-1, :-1] = -piece.weights[:, 0]
    last = len(columns) - 1
    return Histogram(piece.region, ints([]), columns, forms, np.array([(0, 0), *((n, last) for n in range(last + 1))]))


def _scaled_up(leaf: Sprout, piece: Piece, columns: Ints, pulls: Floats) -> Floats:
    places = np.searchsorted(columns, piece.columns)
    gram = np.zeros((len(places) + 1, len(places) + 1))
    gram[:-1, :-1] = leaf.gram[places][:, places] * pulls[0] / leaf.count
    gram[-1, :-1] = gram[:-1, -1] = pulls[1:-1]
    gram[-1, -1] = pulls[-1]
    to_target = np.eye(len(gram))
    to_target[-1, :-1] = piece.weights[:, 0]
    return to_target @ gram @ to_target.T


def _noise(terms: Terms, squares: float) -> float:
    """The residual variance of the whole tree."""
    gram, cross = terms.own_equations()
    weights = np.linalg.solve(gram + terms.penalty(0.01), cross)
    rss = max(squares - float(np.sum(weights * cross)), 1e-12 * squares)
    return rss / max(terms.root.count - len(gram), terms.root.count / 2)
