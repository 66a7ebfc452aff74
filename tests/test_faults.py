"""Runs that are stopped at any moment: the old version serves, and nothing is half made."""

import random
import resource
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import psycopg
import pytest

import murena
from murena.database.connection import engine_for, transaction
from tests.faults import FARMS, OTHERS, after_statements, before_calls, eventually, is_alone, mine, served
from tests.stored import OBJECTS

CUTS, INTERRUPTS = 15, 40


@pytest.fixture
def client(db, tmp_path):
    db.sql(FARMS)
    mine(db.url, out=tmp_path / "m.xml")
    return murena.connect(db.url)


def cut(db):
    db.sql(f"select pg_terminate_backend(pid) {OTHERS}")
    assert is_alone(db)


def interrupt():
    raise KeyboardInterrupt


def cut_after(db, statement):
    sent = count()
    return after_statements(lambda _: next(sent) == statement and cut(db))


def interrupted_in(function):
    return before_calls(lambda code: code is function and interrupt())


@pytest.mark.parametrize("command", ["mine", "update", "import"])
def test_a_run_stopped_anywhere_leaves_the_old_version(db, tmp_path, command):
    db.sql(FARMS)
    client, search = murena.connect(db.url), "boat" if command == "update" else "sample"
    for name in ("m", "twin"):
        mine(db.url, name, search=search, out=tmp_path / "m.xml")
    db.sql("delete from harvest where id % 50 = 0; update farm set income = income + 1 where id < 5")
    run = {
        "mine": lambda name: mine(db.url, name),
        "update": client.update,
        "import": lambda name: client.import_(tmp_path / "m.xml", name=name),
    }[command]
    events = []
    with after_statements(events.append), before_calls(events.append):
        run("twin")
    statements = [place for place, event in enumerate(events) if isinstance(event, str)]
    functions = [event for event in dict.fromkeys(events[: statements[-1]]) if not isinstance(event, str)]
    # What the twin called for the first time in this process may be cached by now.
    with before_calls((again := set()).add):
        db.sql("update farm set income = income + 1 where id = 5")
        run("twin")
    chance, before = random.Random(1), served(db)

    for number in chance.sample(range(len(statements) - 1), CUTS):
        with pytest.raises(murena.DatabaseError, match=r"Nothing was changed\. Try again"), cut_after(db, number):
            run("m")
        assert is_alone(db) and served(db) == before, number
    for function in chance.sample([each for each in functions if each in again], INTERRUPTS):
        with pytest.raises(KeyboardInterrupt) as caught, interrupted_in(function):
            run("m")
        assert is_alone(db) and served(db) == before, caught.traceback

    assert run("m").version == 2
    scores = "select prediction from murena.{} order by id"
    assert [each for (each,) in db.sql(scores.format("m"))] == pytest.approx(
        [each for (each,) in db.sql(scores.format("twin"))]
    )


def test_a_first_run_that_is_stopped_installs_nothing(db):
    db.sql(FARMS)
    with (
        pytest.raises(murena.DatabaseError),
        after_statements(lambda sql: "copy murena_internal.nodes" in sql and cut(db)),
    ):
        mine(db.url)
    assert db.sql(OBJECTS) == []


def test_a_connection_lost_in_the_commit_is_not_called_harmless(db):
    with pytest.raises(murena.DatabaseError, match="see murena list"), transaction(engine_for(db.url)):
        cut(db)


def test_an_interrupt_between_two_rows_of_a_copy_ends_the_query(db):
    with pytest.raises(KeyboardInterrupt), transaction(engine_for(db.url)) as session:
        rows = session.binary_rows("select generate_series(1, 1000000000)")
        next(rows)
        interrupt()
    assert is_alone(db)


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)])
def test_a_signal_ends_the_query_too(db, client, tmp_path, stop, status):
    before, waiting = served(db), f"select count(*) {OTHERS} and wait_event_type = 'Lock'"
    command = [sys.executable, "-m", "murena", "import", tmp_path / "m.xml", "--db", db.url]
    with psycopg.connect(db.url) as holder:
        holder.execute("lock murena_internal.terms in share mode")  # the last table that a run writes
        with subprocess.Popen(command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as process:
            assert eventually(lambda: db.one(waiting))
            process.send_signal(stop)
        assert process.returncode == status and eventually(lambda: not db.one(waiting))
    assert is_alone(db) and served(db) == before


@pytest.mark.parametrize(
    ("setting", "where", "advice"),
    [
        ("statement_timeout = 300", "pg_sleep(1) is not null", "Raise statement_timeout"),
        ("lock_timeout = 20", "pg_advisory_xact_lock(7) is not null", "holds a lock"),
        ("default_transaction_read_only = on", None, "--no-store"),
    ],
)
def test_a_limit_of_the_server_stands_and_is_named(db, client, setting, where, advice):
    before = served(db)
    db.sql(f"select pg_advisory_lock(7); alter database {db.connection.info.dbname} set {setting}")
    with pytest.raises(murena.DatabaseError, match=f"Nothing was changed.*{advice}"):
        mine(db.url, where=where)
    assert served(db) == before


def test_a_limit_on_idle_transactions_is_named(db):
    db.sql(f"alter database {db.connection.info.dbname} set idle_in_transaction_session_timeout = 300")
    with pytest.raises(murena.DatabaseError, match="raise idle_in"), transaction(engine_for(db.url)) as session:
        assert is_alone(db)
        session.run("select")


def test_a_server_that_reports_a_full_disk(db, client):
    db.sql("""create function full_disk() returns event_trigger language plpgsql as 'begin raise disk_full; end';
        create event trigger full_disk on ddl_command_end when tag in ('CREATE FUNCTION')
            execute function full_disk()""")
    before = served(db)
    with pytest.raises(murena.DatabaseError, match="Free some space"):
        mine(db.url)
    assert served(db) == before


def test_a_file_that_cannot_be_finished_keeps_its_old_text(client, tmp_path):
    (file := tmp_path / "m.xml").write_text("old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(murena.InputError, match="Cannot write"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
        try:
            client.export("m", file)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert file.read_text() == "old" and list(tmp_path.iterdir()) == [file]


def test_two_first_runs_under_one_name_give_two_versions(db):
    db.sql(FARMS)
    start = threading.Barrier(2)

    def run(_):
        start.wait()
        return mine(db.url)

    with ThreadPoolExecutor(2) as pool:
        earlier, later = sorted(pool.map(run, "ab"), key=lambda result: result.version)
    assert (earlier.version, later.version) == (1, 2)
    kept = {
        name for (name,) in db.sql("select relname from pg_class where relname ~ '^m__v' and relkind in ('r', 'm')")
    }
    assert kept == {each.name for each in later.kept} != set()
    assert murena.connect(db.url).evaluate("m").scores["r2"] > 0.99
