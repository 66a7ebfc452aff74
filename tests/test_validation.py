"""Which rows are held out or sampled together, and whether the printed error holds on new rows."""

import math

import pytest

import murena
from murena.mining.population import population_of
from murena.mining.survey import survey
from murena.model.options import Options
from tests.searches import plant, session_on

PONDS = """
    create table pond (id int primary key, stock float8);
    create table net (id serial primary key, pond_id int references pond, a float8, b float8, c float8, kind text);
    insert into pond select generate_series(1, 2100);
    insert into net (pond_id, a, b, c, kind)
        select ceil(2100 * random()), random(), random(), random(), ceil(6 * random()) from generate_series(1, 25000);
    update pond set stock = (select coalesce(sum(a), 0) from net where pond_id = pond.id) + 6 * random()"""
FLOCKS = """
    create table flock (id int primary key, altitude float8, luck float8);
    create table sheep (id int primary key, flock_id int references flock, wool float8);
    insert into flock select i, random(), 10 * random() from generate_series(1, {0}) i;
    insert into sheep select i, id, luck + random() from flock join generate_series(1, {0} * {1}) i on id = 1 + i % {0};
    alter table flock drop luck"""


def test_the_printed_error_allows_for_the_choice_among_many_features(db):
    db.sql(PONDS)
    client, printed, real = murena.connect(db.url), 0.0, 0.0
    for first in range(0, 400, 100):
        mined = client.mine("pond.stock", name="m", where=f"id > {first} and id <= {first + 100}")
        assert "for the choice of features" in mined.model.validation.method
        printed += mined.model.validation.scores["rmse"]
        real += client.evaluate("m", where="id > 400").scores["rmse"]
    assert printed == pytest.approx(real, rel=0.15)


def test_outer_folds_keep_a_parents_rows_together(db):
    db.sql(FLOCKS.format(60, 40))
    client = murena.connect(db.url)
    client.mine("sheep.wool", name="m")
    # A flock's altitude only names it, which is of no use for another flock.
    assert client.evaluate("m", folds=3).scores["r2"] < 0.1


@pytest.mark.parametrize(("flocks", "size", "whole"), [(3000, 4, True), (100, 120, False)])
def test_the_search_samples_whole_families_where_they_are_many(db, flocks, size, whole):
    db.sql(FLOCKS.format(flocks, size))
    with session_on(db) as session:
        rows = population_of(session, survey(session, Options("sheep.wool"))).sample(4000, searchable=True)
    sizes = [count for (count,) in db.sql(f"select count(*) from sheep where {rows.condition} group by flock_id")]
    assert (set(sizes) == {size}) == whole and 2000 < sum(sizes) <= 4000


@pytest.mark.parametrize("options", [{"trees": 20}, {"loss": "absolute"}, {"loss": "absolute", "sample": 500}])
def test_nodes_count_their_rows_and_the_baseline_is_the_plain_mean(db, options):
    plant(db, 3, 1800)
    model = murena.connect(db.url).mine("meter.bill", name="m", exclude="meter.band", depth=1, **options).model
    for rows, sql in db.sql("select rows, sql from murena.nodes where kind = 'leaf' and tree <= 2"):
        assert rows == len(db.sql(sql))
    assert model.validation.baseline["rmse"] == pytest.approx(db.one("select stddev(bill) from meter"), rel=0.1)


def test_an_ensembles_shares_add_up_to_the_log_odds_of_its_two_likeliest_classes(db):
    plant(db, 3, 400)
    client = murena.connect(db.url)
    client.mine("meter.band", name="m", exclude="meter.bill", depth=1, trees=5)
    (first,), (second,) = db.sql("select probability from murena.m__probabilities where id = 7 order by 1 desc limit 2")
    explained = client.explain("m", 7)
    assert explained.base + sum(each.share for each in explained.shares) == pytest.approx(math.log(first / second))


def test_an_ensembles_lines_go_half_a_range_further_and_one_trees_do_not(db):
    db.sql("""
        create table t (id int primary key, a float8, b float8, y float8);
        insert into t select i, 10 * random(), 40 * random() from generate_series(1, 400) i;
        update t set y = a + b + random() - 0.5;
        insert into t values (-1, 14, 10), (-2, 1e6, 10)""")
    client, beyond = murena.connect(db.url), "select prediction from murena.m where id < 0 order by id desc"
    for trees, expected in ((1, [20, 20]), (30, [24, 25])):
        client.mine(target="t.y", name="m", trees=trees)
        assert [each for (each,) in db.sql(beyond)] == pytest.approx(expected, abs=0.7)
