"""A standby, a pooler, a crash and a restore. These need a server of their own, whatever the other tests use."""

import os
import shutil
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict

import murena
from murena.database.binaries import server_binaries
from murena.database.embedded import embedded_server
from murena.database.keeper import unprivileged
from tests.conftest import Database, with_database
from tests.faults import FARMS, OTHERS, after_statements, eventually, mine, served
from tests.searches import assert_same_model

PGBOUNCER = shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer")
PREDICTIONS = "select * from murena.m order by id"


@pytest.fixture(scope="module")
def server():
    with embedded_server() as url, psycopg.connect(url, autocommit=True) as connection:
        Database(url, connection).sql(f"select setseed(0.5); {FARMS}")
        mine(url, search="boat")
        connection.close()
        yield url


@contextmanager
def connected(url):
    with psycopg.connect(url, autocommit=True) as connection:
        yield Database(url, connection)


def answers(url):
    try:
        psycopg.connect(url).close()
    except psycopg.OperationalError:
        return False
    return True


def folder_of(server):
    return Path(conninfo_to_dict(server)["host"])


def as_owner(server):
    """Arguments that run a program as the server's own user, in its private folder."""
    return {"cwd": folder_of(server), "env": {"PATH": os.defpath}, **unprivileged()}


def call(server, program, *arguments):
    subprocess.run([server_binaries() / program, *arguments], check=True, **as_owner(server))


@contextmanager
def beside(server, port, command):
    """The URL of a program that listens on another socket in the server's folder."""
    url = server.replace("port=5432", f"port={port}")
    with subprocess.Popen(command, **as_owner(server)) as process:
        try:
            assert eventually(lambda: answers(url))
            yield url
        finally:
            process.terminate()  # a background job ignores SIGQUIT, and so would this child


def test_a_hot_standby_is_mined_to_a_file_and_scores(server, tmp_path, always_sharing):
    call(server, "pg_basebackup", "-d", server, "-D", "standby", "-R", "-c", "fast", "--no-sync")
    postgres = [server_binaries() / "postgres", "-D", "standby", "-k", folder_of(server), "-p", "5433", "-h", "", "-F"]
    with beside(server, 5433, postgres) as url, connected(url) as standby, connected(server) as primary:
        assert standby.one("select pg_is_in_recovery()") and standby.sql(PREDICTIONS) == primary.sql(PREDICTIONS)
        wanted = mine(server, no_store=True).model
        for search in ("sample", "boat", "sql"):
            mine(url, search=search, out=tmp_path / "m.xml", no_store=True)
            assert_same_model(murena.connect(server).import_(tmp_path / "m.xml", name=search).model, wanted)
        assert murena.connect(url).evaluate("m", folds=2).rows == 200
        with pytest.raises(murena.DatabaseError, match="--no-store"):
            mine(url)


@pytest.mark.skipif(not PGBOUNCER, reason="PgBouncer is not installed")
@pytest.mark.parametrize("size", [1, 2])
def test_pgbouncer_in_transaction_mode(server, size, always_sharing):
    folder, name, port = folder_of(server), f"guest_{size}", 6430 + size
    (folder / "users").write_text('"postgres" ""\n')
    (folder / "pool.ini").write_text(
        f"[databases]\npostgres = host={folder} port=5432 dbname={name} user={name}\n"
        f"[pgbouncer]\nunix_socket_dir = {folder}\nlisten_port = {port}\nauth_type = trust\nauth_file = users\n"
        f"pool_mode = transaction\ndefault_pool_size = {size}\n"
    )
    for file in ("users", "pool.ini"):
        (folder / file).chmod(0o644)
    with connected(server) as admin:
        admin.sql(f"create role {name} login")
        admin.sql(f"create database {name} owner {name}")
    state = """select array(select name || setting from pg_settings where name !~ '^plpgsql|^application'
            union all select statement from pg_prepared_statements
            union all select relname from pg_class where relpersistence = 't'
            union all select locktype from pg_locks where locktype = 'advisory')"""
    with beside(server, port, [PGBOUNCER, "pool.ini"]) as url, connected(url) as db:
        db.sql(FARMS)
        client, before = murena.connect(url), db.one(state)
        assert_same_model(mine(url, search="boat").model, mine(url, "other", search="sql").model)
        db.sql("update farm set income = income + 1 where id < 5")
        assert client.update("m").version == 2 and client.save("m").rows == 200
        assert client.explain("m", 1).prediction == pytest.approx(db.one("select prediction from murena.m(array[1])"))
        assert db.one(state) == before


def test_a_server_that_crashes_in_a_run_comes_back_with_the_old_version(server):
    def crash(sql):
        if "copy murena_internal.terms" in sql:
            os.kill(db.one(f"select pid {OTHERS} and backend_xid is not null"), signal.SIGKILL)
            with pytest.raises(psycopg.OperationalError):  # the server ends every connection, and restarts
                db.sql("select pg_sleep(20)")

    with connected(server) as db:
        before, version = served(db), murena.connect(server).model("m").version
        with pytest.raises(murena.DatabaseError, match="when the server answers"), after_statements(crash):
            mine(server)
    assert eventually(lambda: answers(server))
    with connected(server) as db:
        assert served(db) == before
    assert mine(server, search="boat").version == version + 1


def test_a_restored_dump_scores_updates_and_mines(server):
    call(server, "pg_dump", "-d", server, "-Fc", "-f", "dump")
    with connected(server) as db:
        db.sql("create database elsewhere template template0")
        before = served(db)
    url = with_database(server, "elsewhere")
    call(server, "pg_restore", "-d", url, "--exit-on-error", "dump")
    client = murena.connect(url)
    with connected(url) as db:
        assert served(db) == before
        version = client.model("m").version
        db.sql("update farm set income = income + 1 where id < 5")
    assert "4 changed" in " ".join(client.update("m").notes)
    assert mine(url).version == version + 2
