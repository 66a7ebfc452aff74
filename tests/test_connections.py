"""A polite guest: its name, its settings, and the second connection."""

import signal
import threading
from contextlib import contextmanager

import psycopg
import pytest
import sqlalchemy

import murena
from murena.compile.training import DRAW
from murena.database.connection import Session, engine_for, transaction
from murena.database.relay import relay_for
from tests.faults import FARMS, OTHERS, QUICK, after_statements, eventually, is_alone, mine
from tests.searches import assert_same_model
from tests.stored import role

pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")


@contextmanager
def pooled(db, size=2, **arguments):
    """An engine as a user would make it."""
    engine = sqlalchemy.create_engine(
        "postgresql+psycopg://",
        creator=lambda: psycopg.connect(db.url, **arguments),
        pool_size=size,
        max_overflow=0,
        pool_timeout=0.05,
    )
    try:
        yield engine
    finally:
        engine.dispose()


def on_both(session, sql, agree=lambda *_: True):
    """The answers of the first connection and then the second, or of the first again."""
    taken = threading.Event()

    def first(session):
        assert taken.wait(20)
        return session.value(sql)

    def second(session):
        taken.set()
        return session.value(sql)

    with relay_for(session) as relay:
        return relay.run([first, second], agree)


def test_a_run_names_itself_and_opens_two_connections_at_most(db, always_sharing):
    db.sql(FARMS)
    seen = set()
    with after_statements(lambda _: seen.update(db.sql(f"select pid, application_name {OTHERS}"))):
        mine(db.url)
    assert [name for _, name in seen] == ["murena", "murena"] and is_alone(db)


@pytest.mark.parametrize(("own", "used"), [("0", "30s"), ("2min", "2min")])
def test_there_is_always_a_lock_timeout(db, own, used):
    with pooled(db, options=f"-c lock_timeout={own}", application_name="theirs") as engine:
        with transaction(engine) as session:
            assert (session.value("show lock_timeout"), session.value("show application_name")) == (used, "murena")
        assert db.one(f"select application_name {OTHERS}") == "theirs"


def test_an_engines_own_habits_change_nothing_and_stay(db):
    db.sql(f'{FARMS}; alter table harvest rename tons to "重さ"')
    habits = {"options": "-c datestyle=German", "client_encoding": "LATIN1", "prepare_threshold": 0}
    with pooled(db, 1, **habits) as engine:
        assert_same_model(mine(engine.execution_options(stream_results=True)).model, mine(db.url, no_store=True).model)
        assert murena.connect(engine).list()[0].created_at == db.one("select created_at from murena.models")
        with engine.connect() as connection:
            driver = connection.connection.driver_connection
            assert (driver.prepare_threshold, driver.info.encoding) == (0, "iso8859-1")
            prepared = "select statement from pg_prepared_statements where statement ~ 'murena'"
            assert driver.execute(prepared, prepare=False).fetchall() == []


def test_an_engine_with_one_shared_connection_in_autocommit_runs_one_transaction(db, always_sharing):
    db.sql(FARMS)
    habits = {"poolclass": sqlalchemy.StaticPool, "isolation_level": "AUTOCOMMIT"}
    engine = sqlalchemy.create_engine("postgresql+psycopg://", creator=lambda: psycopg.connect(db.url), **habits)
    mine(engine)
    engine.dispose()
    first = db.one("select xmin::text from pg_namespace where nspname = 'murena'")
    assert db.sql("select distinct xmin::text from murena_internal.terms") == [(first,)]


def test_a_pool_without_a_free_connection_is_refused(db):
    with pooled(db, 1) as engine, engine.connect(), pytest.raises(murena.DatabaseError, match="no free connection"):
        murena.connect(engine).list()


def test_the_second_connection_shares_the_snapshot_the_role_and_the_search_path(db):
    db.sql("create schema s; create table s.t as select 1; grant usage on schema s to public")
    with role(db) as (name, _), transaction(engine_for(db.url)) as session:
        db.sql(f"insert into s.t values (2); grant select on s.t to {name}")
        session.run(f"set local role {name}; set local search_path = s")
        first, second = on_both(session, "select array[pg_backend_pid()::text, current_user, count(*)::text] from t")
    assert first[0] != second[0] and first[1:] == second[1:] == [name, "1"]


def test_what_the_second_connection_cannot_see_is_left_to_the_first(db):
    db.sql("""create table t as select generate_series(1, 5) id; grant select on t to public;
        alter table t enable row level security;
        create policy own on t using (id <= current_setting('shop.tenant', true)::int)""")
    with role(db) as (name, _), transaction(engine_for(db.url)) as session:
        session.run(f"set local role {name}; set local shop.tenant = 3; create temporary table mine as select 7 n")
        assert on_both(session, "select count(*) from t") == [3, 3]
        assert on_both(session, "select n from mine") == [7, 7]
        assert on_both(session, "select now()", agree=lambda a, b: a == b) == [session.value("select now()")] * 2


def test_a_queued_migration_holds_no_job_up(db):
    db.sql("create table t as select 1 n")
    with psycopg.connect(db.url) as migration:
        alter = threading.Thread(target=migration.execute, args=["alter table t add m int"])
        with transaction(engine_for(db.url)) as session:
            session.run("select from t")
            alter.start()
            assert eventually(lambda: db.one(f"select count(*) {OTHERS} and wait_event_type = 'Lock'"))
            assert on_both(session, "select n from t") == [1, 1]
        alter.join()


def test_the_model_does_not_depend_on_the_second_connection(db, always_sharing):
    db.sql(f"{FARMS}; grant select on farm, harvest to public")
    wanted = mine(db.url, no_store=True).model
    with pooled(db, 1) as engine:
        assert_same_model(mine(engine, no_store=True).model, wanted)
    with role(db) as (name, client):
        db.sql(f"alter role {name} connection limit 1")
        assert_same_model(client.mine("farm.income", no_store=True, **QUICK).model, wanted)
    ended = []
    end_second = f"select pg_terminate_backend((select pid {OTHERS} order by backend_start desc limit 1))"
    with pooled(db) as engine, after_statements(lambda sql: "snapshot '" in sql and ended.extend(db.sql(end_second))):
        assert_same_model(mine(engine, no_store=True).model, wanted)
        assert eventually(lambda: not engine.pool.checkedout())
    assert ended


def test_rows_that_only_one_connection_selects_do_not_mix(db, always_sharing):
    db.sql(FARMS)
    offered, done = threading.Event(), threading.Event()

    def wait_for_the_second(sql):
        if "pg_export_snapshot" in sql:
            offered.set()
        elif DRAW in sql and threading.current_thread() is not threading.main_thread():
            done.set()
        elif DRAW in sql and offered.is_set():
            done.wait(20)

    with after_statements(wait_for_the_second):
        found = mine(db.url, where="id > 50 and not current_setting('transaction_read_only')::bool", no_store=True)
    assert done.is_set()
    assert_same_model(found.model, mine(db.url, where="id > 50", no_store=True).model)


def test_an_update_that_mines_afresh_may_use_the_second_connection(db, always_sharing):
    db.sql(FARMS)
    mine(db.url, search="boat")
    db.sql("update farm set income = -income")
    assert "afresh" in " ".join(murena.connect(db.url).update("m").notes)


@pytest.mark.parametrize("sleepers", [1, 2])
def test_ctrl_c_leaves_no_query_on_either_connection(db, sleepers):
    sleeping, taken = f"select count(*) {OTHERS} and wait_event = 'PgSleep'", threading.Event()

    def first(session):
        assert taken.wait(20)
        session.run(f"select pg_sleep({600 * (sleepers - 1)})")

    def second(session):
        taken.set()
        session.run("select pg_sleep(600)")

    def press():
        eventually(lambda: db.one(sleeping) == sleepers)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pooled(db) as engine:
        with pytest.raises(KeyboardInterrupt), transaction(engine) as session, relay_for(session) as relay:
            threading.Thread(target=press).start()
            relay.run([first, second], lambda *_: True)
        signal.signal(signal.SIGINT, earlier)
        assert db.one(sleeping) == engine.pool.checkedout() == 0
        assert murena.connect(engine).list() == []


def test_the_driver_reads_a_sample_however_many_rows_there_are(db, monkeypatch):
    db.sql(f"""{FARMS}; insert into farm select i, i % 20, case when i > 300 then i % 20 * 2 end
        from generate_series(201, 20000) i; analyze""")
    counts, read = [], Session.binary_rows

    def counted(session, sql):
        counts.append(len(rows := list(read(session, sql))))
        return iter(rows)

    monkeypatch.setattr(Session, "binary_rows", counted)
    assert mine(db.url, sample=500).rows == 19900 and 0 < max(counts) < 600
    assert db.one("select count(prediction) from murena.m") == 20000
