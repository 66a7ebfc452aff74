"""The stored views and the printed SQL, against scoring in plain Python."""

import random
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from murena.model.features import Aggregate, Comparison, Condition, Graph, Reduction
from murena.model.model import Profile
from murena.model.tree import Input, Leaf, Step, Test
from tests import models, stored


@pytest.fixture(scope="module")
def shop(new_database):
    with new_database() as db:
        yield db, stored.fill(db)


@st.composite
def regressions(draw):
    chance, trees = random.Random(draw(st.integers(0, 10**6))), draw(st.integers(1, 4))
    roots = [models.random_tree(draw(st.integers(1, 9)), chance) for _ in range(trees)]
    roots[1:] = [models.regression().trees[0]] * draw(st.booleans()) + roots[1:]  # its leaves narrow a root step
    return replace(models.ensemble(), trees=tuple(roots), boosted=len(roots) > 1)


def wide_model():
    """More features than a function may have arguments."""
    counts = [
        Aggregate(Graph(models.DETAILS, (Condition(models.PRICE, Comparison.ABOVE, n / 3),)), Reduction.COUNT)
        for n in range(110)
    ]
    steps = [Step(n, (n + 1.0,)) for n in range(110)]
    return replace(
        models.regression(),
        features=(*counts[:50], models.FEATURES[1], *counts[50:]),
        profiles=(Profile(0.0),) * 111,
        inputs=tuple(Input(n + (n >= 50), high=6.0, mean=2.0) for n in range(110)),
        trees=(
            models.split(Test(50, categories=("it's $body$ \\",)), models.leaf(5, 900.0), models.leaf(5, 0.0), *steps),
        ),
        interval=None,
    )


def check_regression(db, client, model):
    stored.store(client, model)
    features = stored.features_by_key(db)
    rows = db.sql("select * from murena.m order by 1")
    assert len(rows) == 200
    numbers = {id(node.content): node.number for _, node in model.nodes()}
    for key, prediction, leaf, lower, upper in rows:
        assert prediction == pytest.approx(stored.prediction_of(model, features[key]), abs=1e-9)
        assert leaf == (None if model.boosted else numbers[id(stored.walk(model.trees[0], features[key])[0])])
        offsets = stored.walk(model.interval, features[key])[0].values if model.interval else (0, 0)
        assert (lower, upper) == (prediction + offsets[0], prediction + offsets[1])
    assert sorted(db.sql(client.show("m", "sql"))) == rows
    shares = dict(db.sql('select "Id", sum(share) from murena.m__shares group by 1'))
    assert shares == pytest.approx({key: prediction for key, prediction, *_ in rows}, abs=1e-9, rel=0)


@given(regressions())
@settings(max_examples=15)
def test_view_printed_sql_and_shares_agree_with_python(shop, model):
    check_regression(*shop, model)


@pytest.mark.parametrize("build", [models.regression, wide_model, lambda: models.ensemble(60, 16)])
def test_chosen_regressions(shop, build):
    check_regression(*shop, build())


def test_a_model_without_features(shop):
    model = replace(models.regression(), features=(), profiles=(), inputs=(), interval=None)
    check_regression(*shop, replace(model, trees=(models.leaf(9, 777.0),)))


def test_terms_reproduce_the_prediction(shop):
    db, client = shop
    stored.store(client, models.regression())
    names = client.features("m").columns[1:]
    features, terms = stored.features_by_key(db), db.sql("select * from murena.terms where model = 'm'")
    for key, prediction, leaf in db.sql('select "Id", prediction, leaf from murena.m'):
        total = 0.0
        for _, node, term, coefficient, low, high, if_null, feature, _ in terms:
            if node == leaf and term == "intercept":
                total, bounds = total + coefficient, (low, high)
            elif node == leaf:
                value = features[key][names.index(feature)]
                if term.startswith("["):
                    value = value is None if term.endswith("is null]") else term.endswith(f"'{value}']")
                total += coefficient * min(max(if_null if value is None else value, low), high)
        assert min(max(total, bounds[0]), bounds[1]) == pytest.approx(prediction)


@pytest.mark.parametrize("build", [models.regression, models.ensemble])
def test_node_queries_select_the_rows_that_reach_them(shop, build):
    db, client = shop
    stored.store(client, model := build())
    features = stored.features_by_key(db)
    nodes = db.sql("select node, parent, sql from murena.nodes where model = 'm'")
    rows = {node: sorted(key for (key,) in db.sql(sql)) for node, _, sql in nodes}
    for tree, node in model.nodes():
        expected = [key for child, parent, _ in nodes if parent == node.number for key in rows[child]]
        if isinstance(node.content, Leaf):
            expected = [key for key in features if stored.walk(model.trees[tree - 1], features[key])[0] is node.content]
        assert rows[node.number] == sorted(expected)


@pytest.mark.parametrize("model", [models.classification(), stored.boosted_classes(), stored.boosted_classes(900.0)])
def test_classes(shop, model):
    db, client = shop
    stored.store(client, model, "c")
    features = stored.features_by_key(db, "c")
    chances = {(key, label): p for key, label, p in db.sql("select * from murena.c__probabilities")}
    rows = db.sql("select * from murena.c order by 1")
    assert len({prediction for _, prediction, _, _ in rows}) > 1
    for key, prediction, _, probability in rows:
        expected = stored.probabilities_of(model, features[key])
        assert [chances[key, label] for label in model.classes] == pytest.approx(expected)
        assert (prediction, probability) == (model.classes[expected.index(max(expected))], pytest.approx(max(expected)))
    assert sorted(db.sql(client.show("c", "sql"))) == rows


def test_the_function_gives_the_views_rows(shop):
    db, client = shop
    stored.store(client, models.regression())
    expected = db.sql('select * from murena.m where "Id" in (3, 50, 77) order by 1')
    found = db.sql("select * from murena.m(array[77, 3, 3, 50, 9999, null]) order by 1")
    assert found == [pytest.approx(row) for row in expected] and len(found) == 3


def test_a_key_reaches_the_indexes(db):
    client = stored.fill(db, 3000)
    quantity = Aggregate(Graph(models.DETAILS), Reduction.SUM, models.QUANTITY)
    model = replace(models.regression(), features=(*models.FEATURES[:6], quantity))
    wanted = stored.store(client, model).missing_indexes
    assert set(wanted) == {
        'create index on "public"."Order" ("CustomerId");',
        'create index on "public"."Detail" ("OrderId");',
    }
    db.sql("".join(wanted))
    assert stored.store(client, model).missing_indexes == ()
    for query in ('murena.m where "Id" = 7', "murena.m(array[7, 8])"):
        plan = "\n".join(line for (line,) in db.sql(f"explain select * from {query}"))
        assert not any(f'Seq Scan on "{table}"' in plan for table in ("Customer", "Order", "Detail")), plan
        assert "Function Scan" not in plan
