"""Versions, rights, locks and the catalog."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import psycopg
import pytest

import murena
from murena.database.connection import engine_for, transaction
from murena.model.schema import Kind
from murena.resources import SQL
from murena.store import catalog, names, writing
from tests import models, stored
from tests.stored import OBJECTS, role

PREDICTIONS = 'select "Id", prediction from murena.m order by 1'


@pytest.fixture
def client(db):
    return stored.fill(db, 60)


def fewer_features():
    model = models.regression()
    tree = models.leaf(1000, 10.0, models.Step(0, (0.1,)))
    changes = {"features": model.features[:1], "profiles": model.profiles[:1], "inputs": model.inputs[:1]}
    return replace(model, trees=(tree,), interval=None, **changes)


def test_versions_roll_back_and_forward(db, client):
    stored.store(client, models.regression())
    first = db.sql(PREDICTIONS)
    stored.store(client, fewer_features())
    second = db.sql(PREDICTIONS)
    assert first != second and client.diff("m").differences and not client.diff("m", 2, 2).differences
    assert client.rollback("m").version == 1 and db.sql(PREDICTIONS) == first
    assert [(each.version, each.is_current) for each in client.versions("m")] == [(1, True), (2, False)]
    assert db.one("select count(*) from murena.nodes") == len(list(models.regression().nodes()))
    assert client.model("M@2").model.trees == fewer_features().trees
    with pytest.raises(murena.InputError, match="first version"):
        client.rollback("m")
    with pytest.raises(murena.InputError, match="no version 7"):
        client.rollback("m", 7)
    assert client.rollback("m", 2).changed and db.sql(PREDICTIONS) == second
    assert stored.store(client, models.ensemble()).version == 3
    functions = db.sql("select proname from pg_proc where proname ~ '^m__v' order by 1")
    assert functions == [("m__v2_shares",), ("m__v3_score",), ("m__v3_shares",)]  # a short tree is written out


def test_drop_takes_one_model_and_never_a_users_view(db, client):
    stored.store(client, models.regression(), "m_x")
    before = db.sql(OBJECTS)
    stored.store(client, models.regression())
    client.save("m")
    db.sql("create view mine as select * from murena.m(array[1])")
    with pytest.raises(murena.DataError, match="view mine"):
        client.drop("m")
    db.sql("drop view mine")
    client.drop("m")
    assert db.sql(OBJECTS) == before and [each.name for each in client.list()] == ["m_x"]
    with pytest.raises(murena.InputError, match="Did you mean m_x"):
        client.drop("m_y")


def test_users_views_and_grants_survive_a_new_version(db, client):
    stored.store(client, models.regression())
    with role(db) as (reader, _):
        db.sql(f"""create view report as select * from murena.m; create view wide as select * from murena.m__features;
            grant select on murena.m to {reader}; grant select ("Id") on murena.m__features to {reader}""")
        wide = db.sql("select * from wide order by 1")
        stored.store(client, fewer_features())
        assert db.sql('select "Id", prediction from report order by 1') == db.sql(PREDICTIONS)
        assert db.sql("select * from wide order by 1") == wide
        assert len(db.one("select * from murena.m__features limit 1")) == 2
        stored.store(client, models.regression())
        assert db.one("select has_table_privilege(%s, 'murena.m', 'select')", reader)
        assert db.one("select has_column_privilege(%s, 'murena.m__features', 'Id', 'select')", reader)
        assert db.one("select reloptions from pg_class where oid = 'murena.m'::regclass") == ["security_invoker=true"]


def test_a_new_version_does_not_wait_for_readers(db, client):
    stored.store(client, models.regression())
    first = db.sql(PREDICTIONS)
    with psycopg.connect(db.url) as reader, reader.cursor("under_way") as cursor:
        rows = cursor.execute(PREDICTIONS).fetchmany(1)
        stored.store(client, models.ensemble())
        assert rows + cursor.fetchall() == first != db.sql(PREDICTIONS)


def test_a_model_blocks_no_migration(db, client):
    stored.store(client, models.regression())
    before = db.sql(PREDICTIONS)
    db.sql('alter table "Detail" alter "Quantity" type bigint; alter table "Customer" alter "Id" type bigint')
    assert db.sql(PREDICTIONS) == before
    stored.store(client, models.regression())
    assert db.one('select pg_typeof("Id")::text from murena.m limit 1') == "bigint"
    db.sql('alter table "Detail" drop "Quantity"')
    assert client.list()[0].missing_columns == ["Detail.Quantity"]
    with pytest.raises(murena.DataError, match=r"Detail\.Quantity"):
        client.evaluate("m")
    with pytest.raises(murena.DataError, match=r"Detail\.Quantity"):
        client.rollback("m")


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ('alter table "Customer" drop "Income"', r"Customer\.Income, which this database does not have"),
        ('alter table "Customer" alter "Income" type text', "as float, but here it is text"),
        ('alter table "Region" drop constraint "Region_pkey" cascade; insert into "Region" values (1)', r"Region\.Id"),
        ('create table extra () inherits ("Customer"); insert into extra values (1)', r"Customer\.Id to be unique"),
    ],
)
def test_import_checks_the_tables(db, client, change, complaint):
    db.sql(change)
    with pytest.raises(murena.DataError, match=complaint):
        stored.store(client, models.regression())
    assert db.sql(OBJECTS) == []


def test_sql_from_a_file_must_be_typed_again(db, client):
    model = models.regression()
    for typed in ((), '"Order": true'):
        with pytest.raises(murena.InputError, match="<> 'void'"):
            stored.store(client, model, filter=typed)
    model = replace(model, options=replace(model.options, where="1 / 0 = 1", filter=("Order: 1 / 0 = 1",)))
    assert stored.store(client, model).notes
    assert client.model("m").model.options.filter == tuple(stored.filters_of(model))
    for call in (client.update, client.remine, lambda name: client.evaluate(name, folds=2)):
        with pytest.raises(murena.InputError, match="type it again"):
            call("m")
    assert stored.store(client, model, where='"Id" > 3').model.options.where == '"Id" > 3'
    assert db.sql("select where_trusted from murena.models order by version") == [(False,), (True,)]


def test_a_name_keeps_its_target_and_leaves_other_objects_alone(db, client):
    stored.store(client, models.regression())
    with pytest.raises(murena.InputError, match="taken by a regression"):
        stored.store(client, models.classification())
    db.sql("create table murena.theirs ()")
    with pytest.raises(murena.InputError, match="in the way"):
        stored.store(client, models.regression(), "theirs")


@pytest.mark.parametrize("name", ["", "Models", "a__b", "a_", "a@1", "é" * 21, "a\nb"])
def test_bad_names(name):
    with pytest.raises(murena.InputError):
        names.model_name(name)


def test_default_names_are_valid_and_distinct():
    targets = ["Customer.CreditLine", 's."a.b"."_c%"', f"t.{'é' * 31}a", f"t.{'é' * 31}b", "%.%"]
    found = [names.model_name(names.default_name(target)) for target in targets]
    assert found[:2] == ["customer_creditline", "a_b_c"] and len(set(found)) == len(found)


def test_odd_names_and_a_composite_key(db):
    db.sql("""create table "a""b %s" (term varchar(9), share smallint, "x :y" float8, y float8,
            primary key (term, share));
        insert into "a""b %s" values ('p', 1, 1, 1), ('p', 2, 2, 2), ('q', 1, 3, 3), ('q', 2, 4, 4)""")
    term, share, x, y = (
        models.column('a"b %s', name, kind)
        for name, kind in (("term", Kind.TEXT), ("share", Kind.INTEGER), ("x :y", Kind.FLOAT), ("y", Kind.FLOAT))
    )
    model = replace(fewer_features(), scope=models.Scope(y, (term, share)), features=(models.number((), x),))
    model = replace(model, inputs=(models.Input(0, high=9.0),), bounds=(0.0, 99.0))
    client = murena.connect(db.url)
    stored.store(client, model, 'It\'s "odd" %s')
    rows = db.sql("""select term, share, prediction from murena."it's ""odd"" %s"(array['p', 'q'], array[2, 1])""")
    assert sorted(rows) == [("p", 2, 10.2), ("q", 1, 10.3)]
    assert client.explain('it\'s "odd" %s', "q", 2).prediction == 10.4
    client.drop('it\'s "odd" %s')
    assert client.list() == []


def test_saved_predictions_refresh_beside_a_reader(db, client):
    stored.store(client, models.regression())
    with role(db) as (anyone, _):
        db.sql(f"alter default privileges grant select on tables to {anyone}")
        assert client.save("m").written == 60
        assert not db.one("select has_table_privilege(%s, 'murena.m__saved', 'select')", anyone)
    db.sql('insert into "Customer" values (901), (902)')
    with psycopg.connect(db.url) as reader:
        reader.execute("select * from murena.m__saved")
        assert client.save("m").written == 2
        db.sql('delete from "Customer" where "Id" = 901; update "Customer" set "Income" = 15000 where "Id" = 902')
        saved = client.save("m")
    assert (saved.rows, saved.written, saved.deleted) == (61, 1, 1)
    assert db.sql("select * from murena.m__saved order by 1") == db.sql("select * from murena.m order by 1")
    db.sql('alter table "Order" enable row level security')
    with pytest.raises(murena.DataError, match="row security"):
        client.save("m")


def test_miner_scheduler_and_reader(db, client):
    with role(db) as (miner, mining), role(db) as (scheduler, scheduling), role(db) as (reader, reading):
        db.sql(f"grant select on all tables in schema public to {miner}, {reader}")
        with pytest.raises(murena.DatabaseError, match="permission denied"):
            stored.store(mining, models.regression())
        db.sql(f"create schema murena authorization {miner}; create schema murena_internal authorization {miner}")
        db.sql(f"alter default privileges for role {miner} revoke execute on functions from public")
        stored.store(mining, models.regression())
        with pytest.raises(murena.DatabaseError, match=f"belongs to the role {miner}"):
            stored.store(scheduling, fewer_features())
        db.sql(f"alter role {scheduler} noinherit; grant {miner} to {scheduler}")
        db.sql(f"grant select on murena.m, murena.models to {reader}, {scheduler}")
        stored.store(scheduling, fewer_features())
        assert [each.created_by for each in reading.versions("m")] == [miner, scheduler]
        assert reading.explain("m", 5).shares
        with pytest.raises(murena.DatabaseError):
            reading.drop("m")
        db.sql(f"""alter table "Customer" enable row level security;
            create policy few on "Customer" to {reader} using ("Id" < 4); set role {reader}""")
        assert [key for key, _ in db.sql(PREDICTIONS)] == [1, 2, 3]
        db.sql("reset role")
        mining.drop("m")


def test_runs_at_once_take_turns(db, client):
    start = threading.Barrier(6)

    def run(name):
        start.wait()
        return name, stored.store(murena.connect(db.url), models.regression(), name).version

    with ThreadPoolExecutor(6) as pool:
        assert sorted(pool.map(run, "aaabbc")) == [("a", 1), ("a", 2), ("a", 3), ("b", 1), ("b", 2), ("c", 1)]


@pytest.mark.parametrize("earlier", ["", "other", "m"])
def test_a_commit_between_the_snapshot_and_the_lock_is_seen(db, client, monkeypatch, earlier):
    if earlier:
        stored.store(client, models.regression(), earlier)
    lock = writing._lock

    def overtaken(*arguments):
        monkeypatch.setattr(writing, "_lock", lock)
        stored.store(client, models.regression())
        lock(*arguments)

    monkeypatch.setattr(writing, "_lock", overtaken)
    assert stored.store(client, fewer_features()).version == 2 + (earlier == "m")


def test_migrations_run_once_and_a_newer_catalog_is_refused(db, client, tmp_path):
    stored.store(client, models.regression())
    shutil.copytree(SQL, tmp_path, dirs_exist_ok=True)
    present = len(catalog.scripts())
    assert [int(path.stem) for path in catalog.scripts()[1:]] == list(range(2, present + 1))
    (tmp_path / "migrations" / f"{present + 1:04}.sql").write_text("alter table murena_internal.names add x int")
    for expected in (present, present + 1):
        with transaction(engine_for(db.url)) as session:
            assert catalog.installed_version(session, tmp_path) == expected
            catalog.upgrade(session, expected, tmp_path)
    assert db.one("select name, x from murena_internal.names") == ("m", None)
    with pytest.raises(murena.DatabaseError, match="newer murena"):
        client.list()
