"""A Citus cluster, tables spread over it, and the rows that its workers send."""

import os
import re
import secrets
from contextlib import ExitStack, contextmanager

import psycopg
import pytest
import sqlalchemy
from psycopg.conninfo import make_conninfo

from murena.database.connection import engine_for
from tests.conftest import Database, docker_runs

IMAGE = "citusdata/citus:14.1.0"


@contextmanager
def coordinator():
    if url := os.environ.get("MURENA_TEST_CITUS"):
        yield url
        return
    if not docker_runs():
        pytest.skip("no Citus cluster: MURENA_TEST_CITUS is not set, and Docker does not answer")
    from testcontainers.community.postgres import PostgresContainer
    from testcontainers.core.network import Network

    password = secrets.token_hex()
    with Network() as network, ExitStack() as running:
        for name in ("worker1", "worker2", "coordinator"):
            node = PostgresContainer(IMAGE, username="postgres", password=password, dbname="postgres", driver=None)
            node.with_env("PGPASSWORD", password).with_network(network).with_network_aliases(name)
            running.enter_context(node.with_command("postgres -c fsync=off -c citus.enable_statistics_collection=off"))
        with psycopg.connect(node.get_connection_url(), autocommit=True) as connection:
            connection.execute("select citus_set_coordinator_host('coordinator', 5432)")
            connection.execute("select citus_add_node('worker1', 5432), citus_add_node('worker2', 5432)")
        yield node.get_connection_url()


@contextmanager
def schema_on(url):
    """A cluster serves one database, so each test's tables get a schema, and tests take turns."""
    name = f"murena_test_{secrets.token_hex(4)}"
    url = make_conninfo(url, options=f"-c search_path={name}")
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("select pg_advisory_lock(hashtext('murena tests'))")
        connection.execute(f"create schema {name}")
        try:
            yield Database(url, connection)
        finally:
            connection.execute(f"drop schema {name} cascade")


def distribute(db, reference, distributed):
    db.sql("set citus.enable_local_reference_table_foreign_keys = off")
    db.sql("set citus.multi_shard_modify_mode = 'sequential'")
    db.sql("set citus.shard_count = 4")
    for table in reference:
        db.sql("select create_reference_table(%s)", table)
    for table, column in distributed.items():
        db.sql("select create_distributed_table(%s, %s)", table, column)
        db.sql(f"analyze {table}")


def nodes_of(plan):
    """Every object in an EXPLAIN's JSON."""
    if isinstance(plan, dict):
        yield plan
        plan = list(plan.values())
    for part in plan if isinstance(plan, list) else ():
        yield from nodes_of(part)


def explained(db, sql):
    return list(nodes_of(db.one(f"explain (format json) {sql}")))


def watched(db):
    """An engine, and a list that gets (statement, plan, rows that shards sent) for each of its distributed queries."""
    engine, seen = engine_for(db.url), []

    @sqlalchemy.event.listens_for(engine, "after_cursor_execute")
    def explain(_connection, cursor, message, *_):
        for sql in message.split(";\n"):
            reads = sql.startswith(("select", "with")) and re.search(r"\sfrom\s", sql) is not None and ";" not in sql
            if not (reads or sql.startswith("insert")):
                continue
            found = cursor.connection.execute(f"explain (analyze {reads}, timing off, format json) {sql}")
            plan = list(nodes_of(found.fetchone()[0]))
            scans = [node for node in plan if node.get("Distributed Query", {}).get("Job", {}).get("Task Count", 0) > 1]
            if any("Citus" in node.get("Custom Plan Provider", "") for node in plan):
                seen.append((sql, plan, sum(node.get("Actual Rows", 0) for node in scans)))

    return engine, seen
