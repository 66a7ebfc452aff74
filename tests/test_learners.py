"""What is built on the grower: class trees, trust, boosting, absolute loss and intervals."""

import math

import numpy as np
import pytest
from pytest import approx

from murena.learn import assessment
from murena.learn.drift import drift_along
from murena.learn.ensembles import Ensemble, blended, boost, one_line
from murena.learn.entropy import Entropy, class_counts, entropy
from murena.learn.grower import grow
from murena.learn.hierarchy import Hierarchy
from murena.learn.regression import learn_tree, line_fit
from murena.learn.robust import learn_robust_tree
from murena.learn.screening import broad_ranking
from murena.learn.trust import with_trust
from tests.learning import others, predicted, rows_of
from tests.test_hierarchy import DEVICES, ONE_ROOT


@pytest.fixture
def chance():
    return np.random.default_rng(1)


def rmse(errors):
    return float(np.sqrt(np.mean(errors**2)))


def test_the_hierarchy_prefers_the_cut_between_families():
    device = np.repeat([1, 2, 3, 4], 4)
    rows = rows_of([device % 2, device > 2], device, classes=4)

    def best_cut(hierarchy, variables):
        """Its variable, and its gain in bits for each row."""
        (root,) = grow(rows, Entropy(rows.design, hierarchy, variables), [()], 2)
        whole, *sides = (entropy(class_counts(each), hierarchy) / 16 / math.log(2) for each in root.walk())
        return root.cut.variable, whole - sum(sides)

    assert best_cut(ONE_ROOT, [0, 1]) == (1, approx(1)) and best_cut(ONE_ROOT, [0]) == (0, approx(1 / 3))
    assert best_cut(Hierarchy.flat(DEVICES), [0, 1]) == (0, approx(1))


def test_a_variable_whose_rows_share_their_noise_is_doubted(chance):
    group, own = np.arange(2400) // 40, chance.normal(size=2400)
    values = [own, chance.normal(size=60)[group]]

    def luck(noise):
        rows = rows_of(values, own + noise, blocks=group)
        return with_trust(rows, line_fit(rows), np.ones(2), 0.0, []).luck

    alone, shared = luck(chance.normal(size=2400)), luck(chance.normal(size=2400) + chance.normal(size=60)[group])
    assert shared[1] > 5 * max(shared[0], *alone, 1)


def test_doubt_keeps_lucky_variables_out_of_the_lines(chance):
    group, own = np.arange(2400) // 40, chance.normal(size=2400)
    target = own + chance.normal(size=2400) + chance.normal(size=60)[group]
    rows = rows_of([own, *chance.normal(size=(10, 60))[:, group]], target, blocks=group)
    doubting = rows.redesigned(with_trust(rows, line_fit(rows), np.ones(11), 0.0, []))
    trusted, doubted = (line_fit(each)[0].columns.tolist() for each in (rows, doubting))
    assert 1 in doubted and len(doubted) < len(trusted)


def test_boosting_beats_one_tree_on_a_sum_of_curves(chance):
    values = chance.uniform(-3, 3, (5, 3000))
    truth = np.sin(1.5 * values).sum(axis=0)
    rows = rows_of(values[:, :2000], truth[:2000] + 0.2 * chance.normal(size=2000))
    new = others(rows, values[:, 2000:], truth[2000:])
    fits = boost(rows, 1, 60, "squared", None, 1, lambda _: False).fits
    boosted = rmse(sum(new.predict(fit.pieces) for fit in fits)[:, 0] - new.table[:, -1])
    assert boosted < 0.7 * rmse(new.predict(learn_tree(rows, 1, None).fit.pieces)[:, 0] - new.table[:, -1])


@pytest.mark.parametrize("most", [1, 4, 200])
def test_boosted_trees_fit_within_any_limit(chance, most):
    x = chance.uniform(-3, 3, 400)
    rows = rows_of([x], np.abs(x) + 0.3 * chance.normal(size=400))
    ensemble = boost(rows, 5, most, "squared", None, 1, lambda _: False)
    errors = sum(rows.predict(fit.pieces) for fit in ensemble.fits)[:, 0] - rows.table[:, -1]
    assert len(ensemble.fits) <= most and abs(errors.mean()) < 0.05 and not np.isnan(ensemble.held_out).any()
    assert rmse(errors) * rows.design.scale < (0.35 if most > 1 else 0.6)


def test_a_blend_leans_on_the_line_where_many_weak_effects_add_up(chance):
    values = chance.normal(size=(40, 1400))
    truth = values.sum(axis=0)
    rows = rows_of(values[:, :400], truth[:400] + 4 * chance.normal(size=400))
    new = others(rows, values[:, 400:], truth[400:])
    line, tree = one_line(rows, 5, "squared"), Ensemble.of(learn_tree(rows, 5, None), rows)
    boosted = boost(rows, 5, 30, "squared", None, 1, lambda _: False)

    def error(ensemble):
        return rmse(sum(new.predict(fit.pieces) for fit in ensemble.fits)[:, 0] - new.table[:, -1])

    assert error(blended([boosted, tree, line], rows, "squared", 1.0)) < 1.15 * error(line) < 0.8 * error(boosted)


def test_a_blend_keeps_to_its_first_member_unless_another_is_clearly_better(chance):
    truth, noise = chance.normal(size=(2, 500))
    rows = rows_of([truth], truth)
    fits = one_line(rows, 5, "squared").fits

    def error_of_blend(first, flattery):
        members = [Ensemble(fits, rows.table[:, -1:] + 0.1 * size * noise[:, None]) for size in (first, 1.0)]
        return rmse(blended(members, rows, "squared", flattery).held_out[:, 0] - rows.table[:, -1]) / rmse(0.1 * noise)

    assert error_of_blend(1.015, 1.0) == approx(1.015) and error_of_blend(1.05, 1.1) == approx(1.05)
    assert error_of_blend(1.05, 1.0) < 1.021 and error_of_blend(2.0, 1.5) == approx(1.0)


def test_the_broad_ranking_keeps_all_witnesses_of_a_cause_but_no_copy(chance):
    cause = chance.normal(size=1000)
    witnesses, idle = cause + 0.5 * chance.normal(size=(5, 1000)), chance.normal(size=(20, 1000))
    rows = rows_of([*witnesses, 3 * witnesses[0], *idle], cause + chance.normal(size=1000))
    ranked = broad_ranking(rows, 10)
    assert len(ranked) == 10 and {1, 2, 3, 4} < set(ranked[:5]) and len({0, 5} & set(ranked)) == 1
    doubted = rows.redesigned(with_trust(rows, line_fit(rows), np.where(np.arange(26) == 2, 0.8, 1.0), 0.0, []))
    assert broad_ranking(doubted, 10)[4] == 2


def test_telling_the_time_pays_a_toll_only_where_the_level_wanders(chance):
    day = np.arange(3000) // 10
    values, noise = [day, day + 50 * chance.normal(size=3000), chance.normal(size=3000)], chance.normal(size=3000)
    rising, wandering = (drift_along(rows_of(values, level + noise), 0) for level in (day / 100, np.sin(day / 20)))
    assert rising.trends == approx([np.corrcoef(day, each)[0, 1] ** 2 for each in values], abs=0.01)
    undated = [np.where(np.arange(3000) % 3, day, np.nan), *values[1:]]
    assert not drift_along(rows_of(undated, day / 100 + noise), 0).tolls.any()
    assert not rising.tolls.any() and (wandering.tolls > 0).tolist() == [True, True, False]


def test_absolute_loss_finds_the_median_and_squared_loss_the_mean(chance):
    x, z = chance.uniform(0, 10, 3000), chance.integers(0, 2, 3000)
    line, noise = np.where(z, 2 * x, 20 - x), chance.lognormal(0, 1.2, 3000)
    rows, median, mean = rows_of([x, z], line + noise), 1, math.exp(1.2**2 / 2)
    assert rmse(predicted(rows, learn_robust_tree(rows, 1, None).fit.pieces) - line - median) < 0.15
    assert np.mean(predicted(rows, learn_tree(rows, 1, None).fit.pieces) - line) == approx(mean, abs=0.15)
    one = one_line(rows_of([x], x + noise), 1, "absolute").fits[0].pieces
    assert np.mean(predicted(rows_of([x], x + noise), one) - x) == approx(median, abs=0.1)
    outputs = sum(rows.predict(fit.pieces) for fit in boost(rows, 1, 40, "absolute", None, 1, lambda _: False).fits)
    assert np.mean(rows.table[:, -1] < outputs[:, 0]) == approx(0.5, abs=0.04)


def test_intervals_cover_nine_in_ten_and_are_wider_where_the_noise_is(chance):
    x, z = chance.uniform(0, 10, 8000), chance.integers(0, 10, 8000)
    y = 3 * x + np.where(z < 3, 4, 1) * (chance.exponential(size=8000) - 1)
    rows = rows_of([x[:3000], z[:3000]], y[:3000])
    learnt, new = learn_tree(rows, 5, None), others(rows, [x[3000:], z[3000:]], y[3000:])
    errors = rows.errors(learnt.held_out, (-np.inf, np.inf), assessment.error_edges())
    zones, offsets = assessment.zones(errors, [0, 1], rows.design.scale), np.zeros((5000, 2))
    for leaf, each in zip(zones.root.leaves(), zones.offsets, strict=True):
        offsets[new.rows(leaf.region)] = each
    (lower, upper), missed, is_noisy = offsets.T, y[3000:] - predicted(new, learnt.fit.pieces), z[3000:] < 3
    covered = (lower <= missed) & (missed <= upper)
    assert [covered[is_noisy].mean(), covered[~is_noisy].mean()] == approx([0.9, 0.9], abs=0.035)
    assert np.mean((upper - lower)[is_noisy]) / np.mean((upper - lower)[~is_noisy]) == approx(4, rel=0.25)
    assert np.all(upper > -1.3 * lower)  # the noise is skewed
