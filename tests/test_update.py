"""`update` equals a rebuild under the same recipe, and does no more work than the changes call for."""

import logging
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import murena
from murena.compile import fingerprints
from murena.compile.training import Training
from murena.database.connection import Session
from murena.mining import baseline, boat
from murena.mining.mine import running
from murena.mining.survey import survey
from murena.mining.update import thawed
from murena.store import publishing
from tests.searches import assert_same_model, options, plant, session_on
from tests.worlds import World

CLEAR = "2 * size + 0.4 * used + case when tariff = 'night' then 60 else 0 end"
CHANGES = [
    "delete from meter where id % 29 = {n}",
    "delete from reading where id % 53 = {n}",
    "update reading set litres = litres / 2 where id % 47 = {n}",
    "update reading set meter_id = (select min(id) from meter) where id % 3001 = {n}",
    "update meter set age = null, tariff = 'night' where id % 31 = {n}",
    "update meter set bill = bill + 25, band = 'high' where size > 9 and id % 3 = {n} % 3",
    "update meter set bill = null, band = null where id % 37 = {n}",
    "insert into meter select (select max(id) from meter) + id, size, 10 - age, tariff, bill, band from meter "
    "where id % 23 = {n}",
]


def mine(db, target="bill", search="boat", **more):
    client = murena.connect(db.url)
    client.mine(name="m", **vars(options(target, search, **{"sample": 500} | more)))
    return client


def assert_equals_rebuild(db, result):
    """The rebuild computes every feature again, and knows nothing of the ledger."""
    with session_on(db) as session, running(session, survey(session, result.model.options), None) as run:
        recipe = thawed(baseline.load(session, f"murena_internal.m__v{result.version}_recipe"), run.population)
        assert_same_model(result.model, run.finish(recipe, run.resume(recipe)).model)
    assert not any("afresh" in note for note in result.notes)


def kept(db):
    return db.sql("select relname from pg_class where relnamespace = 'murena_internal'::regnamespace order by 1")


@pytest.mark.parametrize("target", ["bill", "band"])
@settings(max_examples=4)
@given(
    seed=st.integers(0, 10_000),
    batches=st.lists(st.lists(st.sampled_from(CHANGES), min_size=1, max_size=3), min_size=2, max_size=3),
)
def test_update_equals_a_rebuild(new_database, target, seed, batches):
    with new_database() as db:
        plant(db, seed, 6000)
        client = mine(db, target, seed=seed)
        for number, batch in enumerate(batches):
            db.sql(";".join(batch).format(n=number + 1))
            assert_equals_rebuild(db, client.update("m"))


def test_update_of_a_sql_model_equals_a_rebuild(db):
    plant(db, 1, 6000)
    client = mine(db, search="sql")
    db.sql(";".join(CHANGES).format(n=1))
    assert_equals_rebuild(db, client.update("m"))


def test_fingerprints_are_patched_and_those_of_another_formula_do_no_harm(db):
    plant(db, 1, 6000, CLEAR)
    client = mine(db)
    db.sql("update murena_internal.m__v1_fingerprints set _fingerprint = id")
    db.sql("update meter set bill = bill + 1 where id <= 4; delete from meter where id = 5")
    result = client.update("m")
    assert "0 are new and 4 changed; 1 are gone" in result.notes[0]
    assert_equals_rebuild(db, result)
    with session_on(db) as session:
        frozen, found = baseline.load(session, "murena_internal.m__v2_recipe"), survey(session, result.model.options)
    assert not db.sql(fingerprints.differing("murena_internal.m__v2_fingerprints", found.training, frozen.features))


def test_a_recipe_that_reads_a_column_which_is_now_skipped_is_mined_afresh(db, monkeypatch):
    plant(db, 1, 600)
    db.sql("""alter table meter add billed date default '2024-06-01', add updated_at date;
        update meter set updated_at = date '2024-05-01' + bill::int""")
    with monkeypatch.context() as patch:
        patch.setattr("murena.mining.timing._EDITED", re.compile("never"))
        client = mine(db, as_of="meter.billed")
    assert "updated_at" in str(client.show("m"))
    assert "updated_at is now skipped" in " ".join(client.update("m").notes) and "updated_at" not in str(
        client.show("m")
    )


def test_only_changed_rows_leave_the_server(db, monkeypatch):
    monkeypatch.setattr(boat, "room_to_keep", lambda *_: 1 << 30)  # every leaf keeps its sums, as in a large table
    plant(db, 1, 20_000, CLEAR)
    client = mine(db, sample=2000, max_leaves=2)
    db.sql("update meter set bill = bill + 1 where id <= 100; delete from meter where id between 101 and 150")
    copied, binary_rows = [], Session.binary_rows

    def counting(session, sql):
        messages = [bytes(each) for each in binary_rows(session, sql)]
        copied.append(0 if "_recipe" in sql else len(messages) - 1)  # the last is the trailer
        return iter(messages)

    monkeypatch.setattr(Session, "binary_rows", counting)
    result = client.update("m")
    assert sum(copied) == 100 + 100 + 50, result.notes
    assert "0 are new and 100 changed; 50 are gone" in " ".join(result.notes)
    assert "Training rows went from 20,000 to 19,950." in result.differences
    assert not [name for (name,) in kept(db) if name.startswith("m__v1")]
    assert db.one("select count(*) from murena_internal.m__v2_features") == 19_950
    assert any(each.kind == "materialized view" for each in result.kept)


def test_a_new_split_is_grown_where_a_node_fails(db):
    plant(db, 1, 8000, CLEAR)
    client = mine(db)
    db.sql("update meter set bill = bill + 50 where tariff = 'night' and age > 6")
    result = client.update("m")
    assert any(each.startswith("New split: age") for each in result.differences)
    assert re.search(r"[1-9]\d* had to be rebuilt", " ".join(result.notes))
    assert_equals_rebuild(db, result)


def test_deleting_a_huge_target_leaves_no_rounding_error_behind(db):
    plant(db, 1, 8000, CLEAR)
    client = mine(db)
    for change in ("update meter set bill = 1e13 where id = 7", "delete from meter where id = 7"):
        db.sql(change)
        result = client.update("m")
    assert_equals_rebuild(db, result)


@pytest.mark.parametrize("search", ["boat", "sql"])
def test_no_change_stores_nothing(db, search):
    plant(db, 1, 2000)
    client = mine(db, search=search)
    before = kept(db)
    # Another order of the rows, and so of their sums; and columns that no feature reads.
    db.sql("""update reading set litres = litres where id % 2 = 0; update meter set band = 'low';
        update reading set id = -id where id % 3 = 0""")
    result = client.update("m")
    assert (result.changed, result.version, kept(db)) == (False, 1, before)


@pytest.mark.parametrize(
    ("target", "change", "reason"),
    [
        ("bill", "update meter set bill = bill + size", "most training rows"),
        ("bill", "update meter set size = size + 100 where id % 10 = 0", "values of size"),
        ("bill", "update meter set tariff = 'solar' where id % 10 = 0", "values of tariff"),
        ("bill", "alter table reading drop litres", "reading.litres is gone"),
        ("bill", "alter table meter alter id type bigint; delete from meter where id = 1", "the key"),
        ("bill", "drop table murena_internal.m__v1_recipe; delete from meter where id = 1", "no feature table"),
        ("band", "update meter set band = 'unheard of' where id < 30", "classes have changed"),
    ],
)
def test_an_outgrown_recipe_is_mined_afresh(db, target, change, reason):
    plant(db, 1, 1500, CLEAR)
    client = mine(db, target)
    db.sql(change)
    result = client.update("m")
    assert result.version == 2 and any("afresh" in note and reason in note for note in result.notes)
    assert_same_model(result.model, client.remine("m").model)


@pytest.mark.parametrize("seed", range(12))
def test_a_fingerprint_changes_whenever_a_feature_does(db, seed):
    world = World(seed)
    scope = world.scope()
    features, training = world.features(scope, 4), Training(scope, None, False, 1)
    world.create(db)
    db.connection.prepare_threshold = None
    db.sql("set jit = off")
    queries = training.select(dict(enumerate(features)), training.rows()), fingerprints.select(training, features)

    def state():
        return [{row[: len(scope.key)]: row for row in db.sql(sql)} for sql in queries]

    before, changed = state(), 0
    for _ in range(15):
        for table in world.tables:
            rows = world.rows[table]
            number = world.random.randrange(len(rows))
            fresh = world.row(table, number)
            name = world.pick(*fresh)
            rows[number][name] = fresh[name]
        world.write(db)
        after = state()
        assert after[0].keys() == after[1].keys()
        differing = [
            {key for key in old | new if old.get(key) != new.get(key)} for old, new in zip(before, after, strict=True)
        ]
        assert differing[0] <= differing[1]
        before, changed = after, changed + len(differing[0])
    assert changed


def test_a_failed_update_leaves_the_version_serving_and_loses_no_change(db, monkeypatch):
    plant(db, 1, 6000)
    client = mine(db)
    db.sql(CHANGES[0].format(n=1))
    before = db.sql("select * from murena.m order by id")

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(publishing, "serve", interrupt)
        client.update("m")
    assert db.sql("select * from murena.m order by id") == before
    db.sql(CHANGES[2].format(n=1))
    assert_equals_rebuild(db, client.update("m"))


def test_writers_and_readers_go_on_during_an_update(db, caplog):
    plant(db, 1, 6000)
    client = mine(db)
    db.sql(f"{CHANGES[2].format(n=1)}; set lock_timeout = '2s'")
    seen, handler, logger = [], logging.Handler(), logging.getLogger("murena.time")

    def write_and_read(record):
        if "storing" not in record.msg:
            db.sql("delete from meter where id = (select max(id) from meter)")
            seen.append(db.one("select count(prediction) from murena.m"))

    handler.emit = write_and_read
    caplog.set_level(logging.DEBUG, "murena.time")
    logger.addHandler(handler)
    try:
        assert client.update("m").rows == 6000
    finally:
        logger.removeHandler(handler)
    assert len(seen) > 2 and seen == list(range(5999, 5999 - len(seen), -1))
    result = client.update("m")
    assert result.rows == seen[-1]
    assert_equals_rebuild(db, result)


def test_nothing_is_kept_of_rows_under_row_security(db):
    plant(db, 1, 1500)
    client = mine(db)
    db.sql("alter table reading enable row level security; delete from meter where id = 1")
    assert client.update("m").changed
    assert not [name for (name,) in kept(db) if name.startswith("m__")]
    db.sql("delete from meter where id = 2")
    assert client.update("m").rows == 1498


@pytest.mark.parametrize("sample", [100, 1000])
def test_a_cross_validated_table_keeps_no_cells_and_is_still_updated(db, sample):
    plant(db, 1, 300)
    client = mine(db, sample=sample)
    assert db.sql("select part from murena_internal.m__v1_recipe") == [(0,)]
    db.sql("delete from meter where id = 1")
    assert_equals_rebuild(db, client.update("m"))
