"""The tree, the rules and the changes, as a person reads them."""

import math
import re
import subprocess
import sys
from dataclasses import replace

import click
import pytest
from hypothesis import given
from hypothesis import strategies as st

from murena.model.model import Profile
from murena.model.tree import Step, Test, leaves_of
from murena.model.wording import ModelWording
from murena.report import changes, html, text
from tests import models
from tests.models import leaf, split

MODEL = models.regression()


def test_global_effects_stand_at_the_top_and_local_ones_in_their_branch():
    lines = text.tree(MODEL).splitlines()[3:9]
    assert lines == [
        "All rows: global effects (1,000 rows)",
        "│ +0.08 * Income",
        "│  +400 * [Region.Name = 'west']",
        "├─ has no Order where Order.Status = 'late' (700 rows)",
        "│  ├─ Income <= 40000: +1,200 (leaf 5, 420 rows)",
        "│  └─ Income > 40000 (280 rows)",
    ]


@pytest.mark.parametrize("show", [text.tree, text.rules, lambda model: html.page(model, "m")])
@pytest.mark.parametrize("leaves", [1, 2, 200])
def test_leaves_carry_their_node_numbers_and_rows(show, leaves):
    model = models.with_leaves(leaves)
    found = re.findall(r"[Ll]eaf (\d+), (\d+) rows", show(model))
    assert found == [(str(node.number), str(node.rows)) for node, _ in leaves_of(model.trees[0])]


def test_long_features_wrap_without_losing_a_word(monkeypatch):
    model = models.with_leaves(40)
    wrapped = text.tree(model)
    assert max(map(len, wrapped.splitlines())) <= text.WIDTH
    monkeypatch.setattr(text, "WIDTH", 1000)
    assert text.tree(model) != wrapped
    assert text.tree(model).replace("│", "").split() == wrapped.replace("│", "").split()


def test_colour_changes_nothing_else():
    assert click.unstyle(text.tree(MODEL, colour=True)) == text.tree(MODEL) != text.tree(MODEL, colour=True)


def test_classes_show_their_probability_and_grafts_their_support():
    assert "'silver' 70% (leaf 3, 10 rows, grafted with support 0.93)" in text.tree(models.classification())


def test_an_ensemble_shows_features_and_not_trees():
    shown = text.tree(models.ensemble(50))
    assert "46% Income\n        ▁▃▆█ lowest -414 (<= 25000), highest +828 (> 80000)" in shown
    assert "leaf" not in shown


def test_a_rule_adds_the_local_correction_to_the_global_slope():
    rules = text.rules(MODEL).split("\n\n")
    assert "+0.08 * Income  [held in 9,000 to 40,000; null is 41,000]" in rules[1]
    assert "+0.1 * Income  [held in 9,000 to 150,000; null is 41,000]" in rules[2]


def passes(test, value):
    if value is None:
        return test.null_passes
    return value in test.categories or (test.threshold is not None and value <= test.threshold)


NUMBER_TESTS = st.builds(Test, st.just(0), st.sampled_from([1.0, 2.0, 3.0]), null_passes=st.booleans())
CATEGORY_TESTS = st.builds(
    Test, st.just(1), st.none(), st.lists(st.sampled_from("abc"), min_size=1, unique=True).map(tuple), st.booleans()
)


@pytest.mark.parametrize(
    ("feature", "tests", "values"), [(0, NUMBER_TESTS, [1, 2, 3, 4, None]), (1, CATEGORY_TESTS, [*"abcd", None])]
)
@given(data=st.data())
def test_merged_tests_select_the_same_values(feature, tests, values, data):
    words = ModelWording(replace(MODEL, profiles=(Profile(1.0, shares=(0.5, 0.5)),) * 7))
    drawn = data.draw(st.lists(tests | st.just(Test(feature, null_passes=True)), min_size=1, max_size=4))
    for row in values:
        route = tuple((test, passes(test, row)) for test in drawn)
        (merged,) = words.conditions(route)
        python = merged.replace(words.features[feature], "x").replace(" = ", " == ").replace("<>", "!=")
        python = python.removesuffix(" or null").replace("null", "None")
        for value in values:
            said = merged.endswith(("or null", "is null")) if value is None else eval(python, {"x": value})
            assert said == all(passes(test, value) == outcome for test, outcome in route), merged


def test_null_is_mentioned_only_where_it_can_arrive():
    first, second = Test(4, 50.0, null_passes=True), Test(4, 120.0, null_passes=True)
    words = ModelWording(MODEL)
    assert words.route(((second, True), (first, True)))[1].endswith("<= 50 or null")
    assert words.route(((first, False), (second, True)))[1].endswith("<= 120")


def test_validation_stands_beside_the_baseline():
    assert re.search(r"the plain mean\n +RMSE +612.4 +3,420\n", text.validation(MODEL))
    assert re.search(r"one label for all\n +accuracy +75.5% +55.0%\n", text.validation(models.classification()))


def test_values_cannot_steer_the_terminal():
    model = replace(MODEL, trees=(split(Test(1, categories=("\x1b[2J\r\n",)), leaf(1, 0.0), leaf(1, 1.0)),))
    for shown in (text.tree(model), text.rules(model), "\n".join(changes.differences(MODEL, model))):
        assert r"'\x1b[2J\r\n'" in shown
        assert shown.replace("\n", "").isprintable()


def test_differences_name_what_changed():
    root = split(Test(0, 25000.0), leaf(600, 1.0), leaf(600, 2.0), Step(0, (0.09,)))
    scored = replace(MODEL.validation, scores={"rmse": 700.0})
    new = replace(MODEL, options=replace(MODEL.options, max_leaves=2), rows=1200, trees=(root,), validation=scored)
    assert set(changes.differences(MODEL, new)) >= {
        "--max-leaves went from unset to 2.",
        "Training rows went from 1,000 to 1,200.",
        "Held-out RMSE went from 612.4 to 700.",
        "Dropped feature: Region.Name.",
        "New split: Income <= 25000.",
        "The global effect of Income went from +0.08 to +0.09.",
    }
    assert changes.differences(MODEL, models.regression()) == []


def test_reports_load_no_numerics_and_no_database_driver():
    code = "import sys; from murena.report import changes, html, text; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "murena.report.html" in loaded
    assert not {"numba", "numpy", "scipy", "psycopg", "sqlalchemy"} & set(loaded)


def test_thresholds_one_float_apart_print_differently():
    def rules(threshold):
        tree = models.split(models.Test(0, threshold), models.leaf(5, 1.0), models.leaf(5, 2.0))
        return text.rules(replace(models.regression(), trees=(tree,)))

    assert rules(0.01) != rules(math.nextafter(0.01, 1))
