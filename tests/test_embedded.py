"""The embedded server, where its programs come from, and the shop that the demo loads into it."""

import os
import signal
import stat
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict

from murena.database.binaries import DOWNLOADED_MAJOR, downloaded_binaries, server_binaries
from murena.database.embedded import embedded_server
from murena.errors import DatabaseError, InputError
from murena.resources import SQL

HOLD_A_SERVER = """
import signal, sys
from murena.database.embedded import embedded_server
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job starts with it ignored
with embedded_server() as url:
    print(url, flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def open_folder():
    """Unlike tmp_path, a folder that the server's user can enter when the tests run as root."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        Path(folder).chmod(0o755)
        yield Path(folder)


def folder_of(url):
    return Path(conninfo_to_dict(url)["host"])


def process_of(url):
    return int((folder_of(url) / "data" / "postmaster.pid").read_text().split()[0])


def show(url, setting):
    with psycopg.connect(url) as connection:
        return connection.execute("SELECT current_setting(%s)", [setting]).fetchone()[0]


def assert_gone(url, process):
    assert not folder_of(url).exists()
    with pytest.raises(ProcessLookupError):
        os.kill(process, 0)


def binaries_with(folder, program, script):
    """The real programs, with one replaced by a shell script."""
    for real in server_binaries().iterdir():
        if real.name != program:
            (folder / real.name).symlink_to(real)
    (folder / program).write_text(f"#!/bin/sh\n{script}\n")
    (folder / program).chmod(0o755)
    return str(folder)


def test_server_is_private_and_ignores_the_users_settings(monkeypatch):
    monkeypatch.setenv("PGPORT", "1")
    monkeypatch.setenv("PGUSER", "someone")
    with embedded_server() as url:
        assert show(url, "listen_addresses") == ""
        assert show(url, "server_encoding") == "UTF8"
        assert stat.S_IMODE(folder_of(url).stat().st_mode) == 0o700
        process = process_of(url)
    assert_gone(url, process)


def test_an_error_passes_through_and_an_open_transaction_does_not_hold_the_server():
    with pytest.raises(KeyError), embedded_server() as url:
        process = process_of(url)
        connection = psycopg.connect(url)
        connection.execute("CREATE TABLE unfinished ()")
        raise KeyError
    connection.close()
    assert_gone(url, process)


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda sent: sent.name)
def test_nothing_outlives_a_signal_to_the_owner(sent):
    with subprocess.Popen(
        [sys.executable, "-c", HOLD_A_SERVER],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as owner:
        url = owner.stdout.readline().strip()
        process = process_of(url)
        os.killpg(owner.pid, sent)
        assert owner.wait() == -sent
    patience = time.monotonic() + 60
    while folder_of(url).exists() and time.monotonic() < patience:
        time.sleep(0.02)
    assert_gone(url, process)


def test_a_temporary_folder_too_deep_for_a_socket_is_passed_over(open_folder, monkeypatch):
    deep = open_folder / ("deep" * 30)
    deep.mkdir()
    monkeypatch.setenv("TMPDIR", str(deep))
    with embedded_server() as url:
        assert show(url, "unix_socket_directories").startswith("/tmp/murena-")


def test_a_failed_start_gives_the_cause_and_leaves_no_folder(open_folder, monkeypatch):
    programs, temporary = open_folder / "bin", open_folder / "tmp"
    for folder in programs, temporary:
        folder.mkdir()
        folder.chmod(0o755)
    monkeypatch.setenv("MURENA_PG_BIN", binaries_with(programs, "initdb", "echo 'No space left' >&2; exit 1"))
    monkeypatch.setenv("TMPDIR", str(temporary))
    with pytest.raises(DatabaseError, match="did not start: No space left"), embedded_server():
        pass
    assert not list(temporary.iterdir())


def test_a_named_folder_without_a_server_is_refused(open_folder, monkeypatch):
    monkeypatch.setenv("MURENA_PG_BIN", str(open_folder))
    with pytest.raises(InputError, match="MURENA_PG_BIN"):
        server_binaries()


def test_a_named_server_that_is_too_old_is_refused(open_folder, monkeypatch):
    monkeypatch.setenv("MURENA_PG_BIN", binaries_with(open_folder, "postgres", "echo 'postgres (PostgreSQL) 14.9'"))
    with pytest.raises(InputError, match="15 or later"):
        server_binaries()


def test_a_cache_that_cannot_be_written_names_the_way_out(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(DatabaseError, match=r"Could not install.*MURENA_PG_BIN"):
        downloaded_binaries(tmp_path / "file")


@pytest.mark.skipif(not os.environ.get("MURENA_TEST_DOWNLOAD"), reason="downloads PostgreSQL: set MURENA_TEST_DOWNLOAD")
def test_download_replaces_a_broken_install_and_happens_once(open_folder, monkeypatch, capsys):
    leftover = open_folder / f"postgresql-{DOWNLOADED_MAJOR}" / "leftover"
    leftover.mkdir(parents=True)
    binaries = downloaded_binaries(open_folder)
    assert not leftover.exists()
    assert downloaded_binaries(open_folder) == binaries
    assert capsys.readouterr().err.count("Installing") == 1
    monkeypatch.setenv("MURENA_PG_BIN", str(binaries))
    with embedded_server() as url:
        assert show(url, "server_version").startswith(f"{DOWNLOADED_MAJOR}.")


def test_shop_is_the_same_under_any_plan(db, new_database):
    with new_database() as other:
        other.sql("SET enable_hashjoin = off; SET enable_hashagg = off")
        for database in db, other:
            database.sql((SQL / "shop.sql").read_text())
        for table in "Agent", "Product", "Customer", "Order", "Detail":
            digest = f"""SELECT md5(string_agg(t::text, '' ORDER BY t)) FROM "{table}" AS t"""
            assert db.one(digest) == other.one(digest)


def test_shop_holds_the_effects_it_declares(db):
    db.sql((SQL / "shop.sql").read_text())
    bias, noise, unknown = db.one("""
        SELECT avg(error), stddev(error), count(*) - count(error)
        FROM "Customer" AS c, LATERAL (
            SELECT "CreditLine" - 2000 - 0.04 * "Income"
                   - CASE "Segment" WHEN 'business' THEN 0.9 ELSE 0.3 END * coalesce(sum("Price" * "Quantity"), 0)
                   + 1500 * coalesce(bool_or("Status" = 'late'), false)::integer AS error
            FROM "Order" JOIN "Detail" USING ("CustomerId", "OrderId")
            WHERE "CustomerId" = c."CustomerId"
        ) AS planted
    """)
    assert abs(bias) < 10
    assert 140 < noise < 160
    assert unknown == 40
