"""evaluate, compare and explain, against the same figures worked out in Python."""

from bisect import bisect_left
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import murena
from murena.model.features import Aggregate, Comparison, Condition, Graph, Reduction
from murena.model.model import Profile
from murena.model.tree import Input, Step
from tests import models, stored


@pytest.fixture(scope="module")
def shop(new_database):
    with new_database() as db:
        client = stored.fill(db, 300)
        built = {"m": models.regression(), "many": models.ensemble(), "c": models.classification()}
        for name, model in {**built, "boosted": stored.boosted_classes()}.items():
            stored.store(client, model, name)
        yield db, client


def known(db, name, columns, where="true"):
    sql = f'select {columns} from murena.{name} join "Customer" using ("Id") where "Tier" is not null and {where}'
    return db.sql(sql + ' order by "Id"')


def test_regression_scores(shop):
    db, client = shop
    where = '"Id" % 2 = 1'
    truth, guess, lower, upper = np.array(known(db, "m", '"CreditLine"::float8, prediction, lower, upper', where)).T
    result, error = client.evaluate("m", where=where + " -- odd"), guess - truth
    assert result.rows == len(truth)
    assert result.scores == pytest.approx(
        {
            "rmse": np.sqrt(np.mean(error**2)),
            "mae": np.abs(error).mean(),
            "r2": 1 - np.mean(error**2) / truth.var(),
            "bias": error.mean(),
            "coverage": np.mean((lower <= truth) & (truth <= upper)),
        }
    )


def test_rows_without_a_target_give_only_drift(shop):
    for name in ("m", "c"):
        result = shop[1].evaluate(name, where='"Tier" is null')
        assert (result.rows, result.scores) == (0, {}) and result.drift
    with pytest.raises(murena.DataError, match="no rows"):
        shop[1].evaluate("m", where="false")
    with pytest.raises(murena.InputError, match="nonsense"):
        shop[1].evaluate("m", where="nonsense")


def test_class_scores(shop):
    db, client = shop
    model = stored.boosted_classes()
    features, rows = stored.features_by_key(db, "boosted"), known(db, "boosted", '"Id", "Tier", prediction')
    chances = [stored.probabilities_of(model, features[key])[model.classes.index(truth)] for key, truth, _ in rows]
    result = client.evaluate("boosted")
    accuracy = np.mean([truth == guess for _, truth, guess in rows])
    assert result.scores == pytest.approx({"accuracy": accuracy, "log_loss": -np.log(chances).mean()})
    cells = {(truth, guess): n for truth, row in result.confusion.items() for guess, n in row.items()}
    assert cells == Counter(row[1:] for row in rows)


def test_auc_counts_ties_as_half(shop):
    db, client = shop
    leaves = [models.leaf(9, (1 - p, p), label="gold", probability=1 - p) for p in (0.1, 0.4, 0.2)]
    tree = models.split(models.NO_LATE_ORDER, models.split(models.Test(0, 8e4), *leaves[:2]), leaves[2])
    model = replace(models.classification(), classes=("gold", "none"), hierarchy=(), trees=(tree,))
    stored.store(client, replace(model, validation=replace(model.validation, confusion=())), "two")
    rows = known(db, "two__probabilities", '"Tier", probability', "label = 'none'")
    positive, negative = ([p for truth, p in rows if truth == label] for label in ("none", "gold"))
    expected = stats.mannwhitneyu(positive, negative).statistic / (len(positive) * len(negative))
    assert client.evaluate("two").scores["auc"] == pytest.approx(expected)


def test_hierarchy_scores(shop):
    db, client = shop
    leaf = models.leaf(9, (0.4, 0.4, 0.2), label="member", probability=0.8)
    tree = models.split(models.NO_LATE_ORDER, leaf, models.leaf(9, (0.8, 0.1, 0.1), label="gold", probability=0.8))
    stored.store(client, replace(models.classification(), trees=(tree,)), "h")
    n, result = Counter(known(db, "h", '"Tier", prediction')), client.evaluate("h")
    vague, sharp = n["gold", "member"] + n["silver", "member"], n["gold", "gold"] + n["silver", "gold"]
    assert result.scores["accuracy"] == pytest.approx((vague + n["gold", "gold"]) / n.total())
    assert result.scores["specificity"] == pytest.approx(1 - vague / 2 / n.total())
    assert [(each.rows, each.specificity, each.accuracy) for each in result.levels] == [
        (n.total(), 1, (vague + sharp) / n.total()),
        (vague + sharp, sharp / (vague + sharp), n["gold", "gold"] / sharp),
    ]
    assert client.explain("h", 1).explained == "probability of 'gold'"


def test_drift_is_zero_on_the_training_rows_and_names_what_moved(shop):
    db, client = shop
    profiles = []
    for profile, values in zip(models.PROFILES, zip(*stored.features_by_key(db).values(), strict=True), strict=True):
        places = Counter(
            0
            if value is None
            else 1 + (*profile.categories, value).index(value)
            if profile.categories
            else 1 + bisect_left(profile.edges, value)
            for value in values
        )
        profiles.append(replace(profile, shares=tuple(places[n] / 300 for n in range(len(profile.shares)))))
    stored.store(client, replace(models.regression(), profiles=tuple(profiles), rows=300), "drifting")
    assert [each.psi for each in client.evaluate("drifting").drift] == [0] * len(profiles)
    first, second, *_ = client.evaluate("drifting", where='"Income" <= 40000').drift
    assert first.feature == "Income" and first.psi > 1 > second.psi


@pytest.mark.parametrize("where", ["true", '"Id" < 25'])
@pytest.mark.parametrize(("first", "second"), [("m", "many"), ("c", "boosted")])
def test_compare_agrees_with_scipy(shop, first, second, where):
    db, client = shop
    loss = 'abs("CreditLine" - prediction)' if first == "m" else '("Tier" <> prediction)::int'
    a, b = (np.ravel(known(db, name, loss, where)) for name in (first, second))
    result, gaps = client.compare(first, second, where=where), (a - b)[a != b]
    assert (result.rows, result.first_wins, result.second_wins) == (len(a), sum(a < b), sum(b < a))
    assert (result.first_loss, result.second_loss) == pytest.approx((a.mean(), b.mean()))
    assert result.p_value == pytest.approx(stats.wilcoxon(gaps).pvalue)


def test_compare_names_the_better_model(shop):
    client = shop[1]
    for name, value in (("near", 8000.0), ("far", 20000.0)):
        stored.store(client, replace(models.regression(), trees=(models.leaf(9, value),)), name)
    assert client.compare("near", "far").better == client.compare("far", "near").better == "near"
    assert client.compare("near", "near@1").p_value == 1
    with pytest.raises(murena.InputError, match="same target"):
        client.compare("m", "c")


@pytest.mark.parametrize("name", ["m", "many", "c", "boosted"])
def test_explanations_add_up(shop, name):
    db, client = shop
    model, features = client.model(name).model, stored.features_by_key(db, name)
    for key, prediction, leaf in db.sql(f'select "Id", prediction, leaf from murena.{name} where "Id" < 7'):
        result = client.explain(name, key)
        assert (result.prediction, result.leaf) == (prediction, leaf) and bool(result.path) != model.boosted
        total = stored.output_of(model, features[key], model.classes.index(prediction)) if model.classes else prediction
        if model.classes and model.boosted:
            total -= sorted(stored.output_of(model, features[key], each) for each in range(len(model.classes)))[-2]
        assert result.base + sum(each.share for each in result.shares) == pytest.approx(total, abs=1e-9)


def test_related_rows_are_those_that_were_counted(shop):
    client = shop[1]
    graphs = [
        models.FEATURES[3].graph,
        Graph(models.NEIGHBOURS, (Condition(models.number(models.NEIGHBOURS, models.TARGET), Comparison.MISSING),)),
        Graph(models.NEIGHBOURS, (Condition(models.number(models.NEIGHBOURS, models.TARGET), Comparison.ABOVE, 9e3),)),
    ]
    model = replace(
        models.regression(),
        features=tuple(Aggregate(graph, Reduction.COUNT) for graph in graphs),
        profiles=(Profile(0.0),) * 3,
        inputs=tuple(Input(n, high=99.0, mean=0.5) for n in range(3)),
        trees=(models.leaf(9, 900.0, *(Step(n, (1.0,)) for n in range(3))),),
        interval=None,
    )
    stored.store(client, model, "counts")
    seen = Counter()
    for key in range(50, 62):
        result = client.explain("counts", key, rows=2)
        counted = {each.term: each.value for each in result.shares}
        assert {each.features[0]: each.count for each in result.related} == counted
        assert all(len(each.rows) == min(each.count, 2) for each in result.related)
        seen.update(counted)
    assert len(+seen) == 3


@pytest.mark.parametrize(("key", "complaint"), [((9999,), "no row"), (("x'",), "that key"), ((1, 2), "one value")])
def test_bad_keys(shop, key, complaint):
    with pytest.raises(murena.InputError, match=complaint):
        shop[1].explain("m", *key)


def test_data_frames(shop):
    db, client = shop
    where = '"Id" <= 5'
    frame = client.predictions("m", where=where).to_pandas().set_index("Id")
    assert frame["prediction"].to_dict() == dict(db.sql(f'select "Id", prediction from murena.m where {where}'))
    shares = client.shares("m", where=where).to_pandas().groupby("Id")["share"].sum()
    assert shares.to_dict() == pytest.approx(frame["prediction"].to_dict())
    assert client.features("m").to_pandas().shape == (300, 1 + len(models.FEATURES))
    assert "Income" in client.model("m")._repr_html_() and "Income" in str(client.model("m"))


def test_explain_shows_a_date_as_a_date_and_null_as_null(db):
    db.sql("""
        create table cask (id int primary key, filled date, worth float8);
        insert into cask select i, date '2020-01-01' + i, 900 - i from generate_series(1, 200) i;
        insert into cask values (0, null, null)""")
    client = murena.connect(db.url)
    client.mine(target="cask.worth", name="m")
    shown = [{each.term: each.shown for each in client.explain("m", key).shares}["filled"] for key in (3, 0)]
    assert shown == ["2020-01-04", "null"]
