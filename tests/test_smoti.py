"""SMOTI's steps, splits, stopping rules and pruning, on examples small enough to check by hand."""

from dataclasses import replace

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from murena.learn.export import test_of as as_test
from murena.learn.fitting import Terms
from murena.learn.grower import Sprout, grow
from murena.learn.kernels import cuts
from murena.learn.kernels.steps import take_steps
from murena.learn.pruning import Elimination, Setting
from murena.learn.regression import learn_tree, smoti_for
from murena.learn.smoti import Regression, Rules, coincidence
from murena.learn.sums import Cut, Gram, ints
from tests.learning import gram_of, least_squares, others, predicted, rows_of

X, Y = np.arange(1.0, 9), np.array([1.0, 3, 2, 4, 8, 6, 5, 1])
X1, X2 = np.arange(1.0, 6), np.array([2.0, 1, 4, 3, 6])
TENT_X = np.arange(-10, 21) / 10
TENT_Y = np.where(TENT_X <= 0.4, 0.963 + 0.851 * TENT_X, 1.909 - 0.868 * TENT_X)
LENIENT = Rules(step_charge=3.2, least_cases=0, least_error=0, enough_fit=1, split_charge=6, least_gain=0, least_leaf=4)


def steps(gram, most, transform=None, charge=0.0, among=None):
    """Regression steps on any place, or only on those `among`."""
    doubts = np.zeros((2, len(gram)))
    doubts[0, among or slice(None)] = 1.0
    transform = np.eye(len(gram)) if transform is None else transform
    return Regression(*take_steps(gram, transform, doubts, 1, float(charge), 0.0, most))


def equation(lines):
    """The intercept and slopes in the original variables."""
    return -lines.transform[-1, :-1]


def cut_by(way, x, y):
    """The best threshold and its cost, with a bin for each row."""
    grams = np.array([np.zeros((3, 3)), *(gram_of([a], [b]) for a, b in zip(x, y, strict=True))]).reshape(1, -1, 9)
    sums = grams if way == cuts.LINES else np.ascontiguousarray(grams[:, :, [0, 2]])
    weights, places = np.repeat([1.0, 0.0], 3) if way == cuts.LINES else np.ones(2), np.arange(9).reshape(3, 3)
    costs, _, sides = cuts.best_cuts(
        sums, sums, np.array([False]), 3.0, way, weights, places, 1, 1, 0.0, cuts.EVERY_CUT
    )
    return x[sides[0].sum() - 1 :][:2].mean(), costs[0]


def grown(rows, leaves=16, **rules):
    criterion = smoti_for(rows.design, range(len(rows.design.variables)), replace(LENIENT, **rules))
    return grow(rows, criterion, [()], leaves)[0]


def lines_of(rows, sprout):
    return {rows.design.variable_of(column) for column in sprout.steps}


def bent(count=400, noise=0.1):
    """A line in variable 0 whose slope depends on variable 1."""
    chance = np.random.default_rng(1)
    x, z = chance.uniform(-1, 1, count), chance.integers(0, 10, count)
    return rows_of([x, z], np.where(z <= 4, 4 * x, 2 * x) + noise * chance.normal(size=count))


def test_the_best_cut_has_the_least_sigma():
    def sigma(threshold):
        sides = [2 * gram_of(X[side], Y[side]) for side in (threshold >= X, threshold < X)]  # a line needs four rows
        return sum(gram[0, 0] / 16 * (steps(gram, 1).rss / gram[0, 0]) ** 0.5 for gram in sides)

    assert cut_by(cuts.LINES, X, Y) == (4.5, approx(1.8 + 1.8))
    assert equation(steps(gram_of(X[:4], Y[:4]), 1)) == approx([0.5, 0.8])
    assert equation(steps(gram_of(X[4:], Y[4:]), 1)) == approx([19.3, -2.2])
    assert [sigma(3.5), sigma(4.5), sigma(5.5)] == approx([1.473858, 0.670820, 0.988655], abs=1e-6)


def test_steps_on_residuals_compose_to_least_squares():
    # Twice the rows, since a second step needs more than five.
    gram = 2 * gram_of(X1, X2, [9, 8, 19, 18, 29])
    first = steps(gram, 1, among=[1])
    assert equation(first) == approx([1.6, 5, 0]) and first.transform[2] == approx([-0.2, -1, 1, 0])
    assert (first.transform @ gram @ first.transform.T)[2:, 2:] / 2 == approx(np.array([[4.8, 14.4], [14.4, 43.2]]))
    for both in (steps(gram, 1, first.transform), steps(gram, 2)):
        assert equation(both) == approx([1, 2, 3]) and both.rss == approx(0, abs=1e-9)


def test_below_a_split_the_ancestors_lines_stay():
    y = np.array([9.0, 8, 19, 10, 11])
    above, child = steps(gram_of(X1, X2, y), 1, among=[1]), 3 * gram_of(X1[:3], X2[:3], y[:3])
    below = steps(child, 1, above.transform, among=[2])
    assert equation(above) == approx([9.6, 0.6, 0])
    assert equation(below) == approx([9.8, -2.4, 3]) and below.rss / 3 == approx(38.72)
    assert equation(steps(child, 2, above.transform)) == approx([1, 2, 3])  # X1 returns as a local correction


def test_lines_that_differ_do_not_coincide():
    one_line = steps(gram_of(X, Y), 1).rss
    statistic = coincidence(one_line, cut_by(cuts.LINES, X, Y)[1], 8)
    assert [one_line, statistic, stats.f.sf(statistic, 2, 4)] == approx([39.476190, 19.931217, 0.008316], abs=1e-6)


def test_a_split_whose_lines_coincide_is_a_regression_step():
    straight = rows_of([TENT_X], 3 * TENT_X + 0.1 * (-1) ** np.arange(31))
    assert (lines_of(straight, root := grown(straight)), root.children) == ({0}, None)
    assert grown(bent()).children and not grown(bent(), split_charge=1e6).children


def test_rule_1_the_partial_f_test_vetoes_a_step_but_no_split():
    assert [len(steps(gram_of(X, Y), 1, charge=charge).steps) for charge in (0.61157, 0.61159)] == [1, 0]
    x = np.arange(-20, 21)
    root = grown(rows_of([x], np.abs(x)))
    assert not root.steps and root.children


def test_rule_2_a_node_needs_enough_cases():
    x = np.arange(400)
    rows = rows_of([x], np.sin(x / 8))
    assert min(leaf.count for leaf in grown(rows, 40).leaves()) < 20
    assert min(each.count for each in grown(rows, 40, least_cases=4).walk() if each.children) >= 4 * 400**0.5
    assert not grown(rows, least_cases=21).children


@pytest.mark.parametrize("values", [[], [np.arange(40) % 2]])
def test_rule_3_growth_ends_when_no_predictor_has_more_to_give(values):
    rows = rows_of(values, 5 * (np.arange(40) % 2) + np.random.default_rng(1).normal(size=40))
    assert (len((root := grown(rows)).steps), root.children) == (len(values), None)


def test_rules_4_and_5_a_small_error_or_a_good_fit_is_enough():
    rows = bent()
    lines = least_squares(rows.table.T[1:2], rows.table[:, -1])[1] / least_squares([], rows.table[:, -1])[1]
    assert not grown(rows, least_error=1.1 * lines**0.5).children and grown(rows, least_error=0.9 * lines**0.5).children
    assert not grown(rows, enough_fit=1 - 1.1 * lines).children and grown(rows, enough_fit=1 - 0.9 * lines).children


def test_the_look_ahead_leaves_local_lines_to_their_branches():
    x, w, z = np.mgrid[-1:1:8j, -1:1:8j, :10].reshape(3, -1)
    rows = rows_of([x, w, z], np.where(z <= 4, 5 * x, 5 * w) + 0.05 * np.random.default_rng(1).normal(size=len(x)))
    for look_ahead in (4, 0):
        root = grown(rows, 2, look_ahead=look_ahead, step_charge=10)
        assert root.cut.variable == 2
        # Without it, each child must also undo the root's line on the other variable.
        assert [lines_of(rows, child) for child in root.children] == ([{0}, {1}] if look_ahead else [{0, 1}] * 2)


@pytest.fixture(params=[(1, -1), (1, 3), (3, 0)])
def global_slopes(request):
    """For y = 5 x + a line in w that depends on z: the slope on x at the root, and those in the branches."""
    chance, z = np.random.default_rng(1), np.arange(600) % 10
    x, w = chance.uniform(-1, 1, (2, 600))
    rows = rows_of([x, w, z], 5 * x + np.where(z <= 4, *request.param) * w + 0.2 * chance.normal(size=600))
    fit, unit = learn_tree(rows, 5, None).fit, rows.design.scale / rows.design.regressors[0].scale
    return [unit * fit.slopes[each][np.array(each.steps) == 1].sum() for each in fit.root.walk()]


def test_a_global_line_stands_above_the_split(global_slopes):
    top, *branches = global_slopes
    assert top > 2.5 and [top + each for each in branches] == approx([5, 5], abs=0.2)


def test_the_branches_do_not_repeat_a_global_line(global_slopes):
    assert global_slopes == approx([5, 0, 0], abs=0.3)


def test_categories_are_divided_by_their_lines_where_their_means_are_equal():
    chance = np.random.default_rng(1)
    x, code = chance.uniform(-1, 1, 700), 1 + np.arange(700) % 7
    y = np.where(np.isin(code, [1, 4, 6]), 3 * x, -3 * x) + 0.1 * chance.normal(size=700)
    rows = rows_of([x, code], y, {1: tuple("abcdefg")})
    root = learn_tree(rows, 5, None).fit.root
    assert len(root.leaves()) == 2 and "".join(as_test(rows.design, root.cut)[0].categories) in ("adf", "bceg")


def test_a_tent_is_cut_at_its_peak_where_variance_would_cut_its_flank():
    assert cut_by(cuts.LINES, TENT_X, TENT_Y) == (approx(0.45), approx(0, abs=1e-9))
    assert cut_by(cuts.MEANS, TENT_X, TENT_Y)[0] == approx(-0.45)
    rows = rows_of([np.repeat(TENT_X, 5)], np.repeat(TENT_Y, 5))
    fit = learn_tree(rows, 5, None).fit
    assert len(fit.pieces) == 2 and 0.4 <= as_test(rows.design, fit.root.cut)[0].threshold < 0.5
    assert predicted(rows, fit.pieces) == approx(np.repeat(TENT_Y, 5), abs=0.01)


def test_pruning_cases_turn_a_split_into_a_leaf():
    """The test is x <= 4, with y = x on its left and y = 10 - x on its right. As a leaf, y = 1 + 0.5 x."""
    rows, columns = rows_of([[1, 1, 2, 4, 5, 7]], [1, 1, 2, 4, 5, 3]), ints([0, 1, 2])
    cut = Cut(0, (2 << rows.bins[3, 0].item()) - 1)
    whole, *sides = [Gram(region, columns) for region in [(), (cut,), (cut.opposite(),)]]
    yes, no = (Sprout(side.region, gram) for side, gram in zip(sides, rows.sums(sides), strict=True))
    root = Sprout((), *rows.sums([whole]), [1], (yes, replace(no, steps=[1])))
    cases = others(rows, [[2, 6, 8]], [2, 6, 8])
    trial = Elimination(Terms(root, columns, rows.design), 2, cases.sums(sides))
    charges = np.geomspace(1e-6, 1e3, 400)
    errors = (trial.errors(charges, 0.0) + cases.table[:, -1] @ cases.table[:, -1]) * rows.design.scale**2
    sizes = [len(trial.pruned(Setting(charge, 0.0)).leaves()) for charge in charges]
    assert errors[0] == approx(40) and errors[sizes.index(1)] == approx(13)
    leaf = Terms(trial.pruned(Setting(charges[sizes.index(1)], 0.0)), columns, rows.design).fit(0.0)
    assert predicted(cases, leaf.pieces) == approx([2, 4, 5])


def test_a_shift_of_level_in_the_held_out_rows_can_be_forgiven():
    rows = bent()
    root, columns, charges = grown(rows), ints(range(rows.table.shape[1])), np.array([0.0, 1e9])

    def errors(shift, forgiving):
        later = replace(rows, table=rows.table + shift * (columns == columns[-1]))
        grams = later.sums([Gram(leaf.region, columns) for leaf in root.leaves()])
        trial = Elimination(Terms(root, columns, rows.design), 16, grams)
        if forgiving:
            trial.forgive_level()
        return trial.errors(charges, 1.0) + sum(gram[-1, -1] for gram in grams)

    assert errors(3, True) == approx(errors(0, False)) == errors(3, False) - 400 * 3**2


def test_the_fitter_is_least_squares_on_the_trees_terms_and_a_ridge_shrinks_it():
    rows = bent()
    root, x, y = grown(rows, 2), rows.table[:, 1], rows.table[:, -1]
    root.steps, root.children[0].steps, root.children[1].steps = [1, 2], [1], []
    left = np.isin(np.arange(len(y)), rows.rows(root.children[0].region))
    terms, plain = Terms(root, ints([0, 1, 2, 3]), rows.design), [x, rows.table[:, 2], left, left * x]
    coefficients, rss = least_squares(plain, y)
    assert np.sum((y - rows.predict(terms.fit(0.0).pieces)[:, 0]) ** 2) == approx(rss)
    assert terms.fit(0.0).slopes[root][:, 0] == approx(coefficients[1:3])
    assert 0 < terms.fit(400.0).slopes[root][0, 0] < 0.8 * coefficients[1]


def test_validation_keeps_a_planted_tree_and_prunes_noise():
    chance = np.random.default_rng(1)
    values, noise = chance.integers(0, 20, (6, 1000)) / 10, chance.normal(size=1000)
    a, b, c, d = values[:4]
    truth = 3 * a + np.where(b < 1, 4 * c - 15, np.where(c < 0.5, 9, -3 * d))
    rows = rows_of(values, truth + 0.3 * noise)
    fit = learn_tree(rows, 5, None).fit
    assert len(fit.pieces) == 3 and np.std(predicted(rows, fit.pieces) - truth) < 0.06
    assert len(learn_tree(rows, 5, 2).fit.pieces) == 2
    assert len(learn_tree(rows_of(values, noise), 5, None).fit.pieces) == 1


@pytest.mark.parametrize(("scale", "shift"), [(1e7, 0), (1e-30, 0), (1, 1e12)])
def test_rescaling_or_shifting_a_variable_changes_no_prediction(scale, shift):
    chance = np.random.default_rng(1)
    x, z = chance.integers(0, 20, (2, 500))
    y = np.where(x < 8, 3 * x - z, 50 + z - x) + chance.normal(size=500)
    plain, moved = (rows_of([each, z], y) for each in (x, scale * x + shift))
    assert predicted(moved, learn_tree(moved, 5, None).fit.pieces) == approx(
        predicted(plain, learn_tree(plain, 5, None).fit.pieces)
    )
