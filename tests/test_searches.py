"""The three sources of sums give one tree."""

import re
import tempfile
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import murena
from murena.database.connection import Session
from murena.learn import boat
from murena.learn.memory import MemoryRows
from murena.mining import boat as scanning
from murena.mining.mine import running
from murena.mining.survey import survey
from tests.searches import assert_same_model, mined, options, plant, session_on, statements

TARGETS = pytest.mark.parametrize("target", ["bill", "band"])
SEEDS = st.integers(0, 10_000)
CLEAR = "case when tariff = 'night' then 60 - 5 * size when size > 6 then 30 + used else 2 * size end"


def boat_and_sql(db, chosen, reserve=0):
    """Both under the recipe that `boat` settles. With no reserve, repairs scan again, as they do on a large table."""
    with session_on(db) as session, pytest.MonkeyPatch.context() as patch:
        patch.setattr(boat, "RESERVE", reserve)
        found = survey(session, chosen)
        with running(session, found, None) as run:
            recipe, sample = run.start()
            fast = run.finish(recipe, sample)
        with running(session, replace(found, options=replace(chosen, search="sql")), None) as run:
            plain = run.finish(recipe, run.resume(recipe))
    assert_same_model(fast.model, plain.model)
    return fast


@TARGETS
@settings(max_examples=3)
@given(seed=SEEDS, rows=st.sampled_from([1200, 5200]))
def test_sql_equals_sample_when_the_sample_holds_every_row(new_database, target, seed, rows):
    with new_database() as db:
        plant(db, seed, rows)
        plain = mined(db, options(target, "sql", seed=seed)).model
        assert_same_model(mined(db, options(target, "sample", seed=seed)).model, plain)
        assert plain.leaves > 1


@TARGETS
@settings(max_examples=4)
@given(seed=SEEDS, sample=st.sampled_from([60, 300, 1500]), rows=st.sampled_from([2000, 6000, 7000]))
def test_boat_equals_sql(new_database, target, seed, sample, rows):
    with new_database() as db:
        plant(db, seed, rows)
        fast = boat_and_sql(db, options(target, "boat", seed=seed, sample=sample))
        assert fast.effort.rows <= 3 * rows


@TARGETS
@pytest.mark.parametrize("reserve", [0, boat.RESERVE])
@settings(max_examples=2)
@given(seed=SEEDS)
def test_boat_repairs_what_a_misleading_sample_guessed(new_database, target, reserve, seed):
    guess = scanning.guess

    def misled(sample, *arguments):
        """The sample's outputs follow its first variable's bins, and nothing else."""
        table, design = sample.table.copy(), sample.design
        is_high = sample.bins[:, 0] > sample.bins[:, 0].mean()
        table[:, design.first_output :] = 0.0
        table[:, -1] = is_high
        if design.classes:
            table[:, -2] = ~is_high
        return guess(MemoryRows(design, table, sample.bins, sample.weights, sample.values), *arguments)

    with new_database() as db, pytest.MonkeyPatch.context() as patch:
        patch.setattr(scanning, "guess", misled)
        plant(db, seed, 6000)
        effort = boat_and_sql(db, options(target, "boat", seed=seed, sample=300), reserve).effort
        assert effort.rebuilt and (effort.scans == 1) == bool(reserve)


@pytest.mark.parametrize("graft", ["plusplus", "atbop"])
def test_boat_serves_grafting(db, graft):
    plant(db, 3, 6000)
    assert boat_and_sql(db, options("band", "boat", sample=300, graft=graft, max_leaves=8)).model.leaves > 2


@pytest.mark.parametrize("budget", [0, 1 << 20])
def test_boat_is_exact_beyond_its_memory_budget(db, monkeypatch, budget):
    monkeypatch.setattr(boat, "BUDGET", budget)
    plant(db, 5, 6000)
    assert boat_and_sql(db, options("bill", "boat", sample=300)).model.leaves > 1


def test_a_clear_tree_takes_few_scans(db, monkeypatch):
    monkeypatch.setattr(boat, "RESERVE", 0)
    plant(db, 1, 20_000, CLEAR)
    found = mined(db, options("bill", "boat", sample=4000, max_leaves=3))
    assert found.model.leaves == 3
    assert found.effort.scans <= 3 and found.effort.confirmed
    assert any(f"{found.effort.scans} scan" in note for note in found.notes)


def test_boat_needs_no_feature(db):
    db.sql("create table lone as select i as id, random() y from generate_series(1, 500) i")
    db.sql("alter table lone add primary key (id)")
    assert murena.connect(db.url).mine("lone.y", search="boat", sample=50).leaves == 1


def test_a_missing_temporary_folder_is_explained(db, monkeypatch, tmp_path):
    plant(db, 1, 200)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    with pytest.raises(murena.DataError, match="TMPDIR"):
        mined(db, options("bill", "boat"))


@TARGETS
def test_no_row_leaves_the_server_under_sql(db, monkeypatch, target):
    """Every answer about users' rows is an aggregate, and none is nearly as long as the table, in mine or update."""
    plant(db, 2, 6000)
    lengths, table = {}, Session.table

    def counting(session, sql):
        names, rows = table(session, sql)
        lengths[sql] = len(rows)
        return names, rows

    monkeypatch.setattr(Session, "table", counting)
    client = murena.connect(db.url)
    with statements() as sent:
        client.mine(name="m", **vars(options(target, "sql", sample=6000)))
        db.sql("delete from reading where id % 50 = 0")
        assert client.update("m").changed
    copied = [sql for sql in sent if sql not in lengths and re.match(r"\s*(select|with)\b", sql)]
    assert not copied
    on_rows = {sql: n for sql, n in lengths.items() if re.search(r'"(meter|reading)"|scratch|_features|_search_', sql)}
    assert len(on_rows) > 20
    for sql, length in on_rows.items():
        is_aggregate = re.search(r"\b(count|sum|min|max|avg|percentile_disc|exists|pg_table_size|to_regclass) ?\(", sql)
        assert is_aggregate or not length, sql
        assert length < 3000, sql


@pytest.mark.parametrize("search", ["sample", "sql"])
def test_residual_views_are_read_and_stay_within_three_feature_tables(db, monkeypatch, search):
    plant(db, 4, 6000)
    sizes, run = [], Session.run

    def measuring(session, sql):
        written = run(session, sql)
        if sql.startswith("create materialized view"):
            sizes.append(
                session.row("""select sum(pg_relation_size(oid)) filter (where relkind = 'm'),
                    sum(pg_relation_size(oid)) filter (where relname = 'm__v1_features')
                    from pg_class where relnamespace = 'murena_internal'::regnamespace""")
            )
        return written

    monkeypatch.setattr(Session, "run", measuring)
    with statements() as sent:
        murena.connect(db.url).mine(name="m", **vars(options("bill", search, sample=1000, max_leaves=8)))
    assert len(sizes) > 1 and all(views <= 3 * table for views, table in sizes)
    last = max(place for place, sql in enumerate(sent) if sql.startswith("create materialized view"))
    sums = [sql for sql in sent[last if search == "sample" else 0 :] if "array[sum(" in sql]
    assert any(("_residuals_" if search == "sample" else "_search_") in sql for sql in sums)
    if search == "sample":
        assert not any("m__v1_features" in sql for sql in sums)
