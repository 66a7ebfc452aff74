"""Fixtures that give each test a database of its own on a real PostgreSQL."""

import os
import secrets
from contextlib import closing, contextmanager
from dataclasses import dataclass

import docker
import psycopg
import pytest
from hypothesis import HealthCheck, settings

from murena.database.embedded import embedded_server

settings.register_profile(
    "quick",
    max_examples=25,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")


@dataclass
class Database:
    url: str
    connection: psycopg.Connection

    def sql(self, text, *params):
        """The rows of the last statement in `text`. Without params, `%` needs no escape."""
        cursor = self.connection.execute(text, params or None)
        while cursor.nextset():
            pass
        return [] if cursor.description is None else cursor.fetchall()

    def one(self, text, *params):
        """The only row; or its value, where it has one column."""
        (row,) = self.sql(text, *params)
        return row[0] if len(row) == 1 else row


def docker_runs():
    try:
        with closing(docker.from_env(timeout=5)) as client:
            return client.ping()
    except (docker.errors.DockerException, OSError):
        return False


def with_database(url, name):
    """`url`, pointed at another database. urlunsplit would drop the `//` of a URL without a host."""
    scheme, _, rest = url.partition("://")
    address, mark, options = rest.partition("?")
    return f"{scheme}://{address.partition('/')[0]}/{name}{mark}{options}"


def pytest_report_header():
    if not (url := os.environ.get("MURENA_TEST_DB")):
        return "server: one per worker, in a container or embedded (MURENA_TEST_DB is not set)"
    try:
        with psycopg.connect(url, connect_timeout=10) as connection:
            return f"server: PostgreSQL {connection.info.parameter_status('server_version')} (MURENA_TEST_DB)"
    except psycopg.Error:
        return "server: MURENA_TEST_DB does not answer"


@pytest.fixture(scope="session")
def server_url():
    if url := os.environ.get("MURENA_TEST_DB"):
        yield url
    elif docker_runs():
        from testcontainers.community.postgres import PostgresContainer

        container = PostgresContainer("postgres:18", username="postgres", password=secrets.token_hex(), driver=None)
        with container.with_command("postgres -c fsync=off"):
            yield container.get_connection_url()
    else:
        with embedded_server() as url:
            yield url


@pytest.fixture(scope="session")
def new_database(server_url):
    """`with new_database() as db:` is the `db` fixture for Hypothesis tests and wider scopes."""
    with psycopg.connect(server_url, autocommit=True) as server:

        @contextmanager
        def create():
            name = f"murena_test_{secrets.token_hex(6)}"
            url = with_database(server_url, name)
            server.execute(f"CREATE DATABASE {name} TEMPLATE template0")
            try:
                with psycopg.connect(url, autocommit=True) as connection:
                    assert connection.info.dbname == name, "name the database in MURENA_TEST_DB's path, not in dbname="
                    connection.execute("SELECT setseed(0.5)")
                    yield Database(url, connection)
            finally:
                server.execute(f"DROP DATABASE {name} WITH (FORCE)")

        yield create


@pytest.fixture
def db(new_database):
    with new_database() as database:
        yield database


@pytest.fixture
def always_sharing(monkeypatch):
    """The search offers work to its second connection, however small the tables."""

    def halves(_, features):
        return [part for part in (features[::2], features[1::2]) if part]

    monkeypatch.setattr("murena.mining.costs.Costs.halves", halves)
