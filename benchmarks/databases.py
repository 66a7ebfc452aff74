"""Scratch databases for the benchmarks."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager

import psycopg
from psycopg.conninfo import make_conninfo


@contextmanager
def scratch_database(server: str) -> Iterator[tuple[str, psycopg.Connection]]:
    """The address of a new database on the server, and a connection to it. It is dropped afterwards."""
    name = f"murena_benchmark_{secrets.token_hex(4)}"
    with psycopg.connect(server, autocommit=True) as admin:
        admin.execute(f"create database {name} template template0")
        try:
            address = make_conninfo(server, dbname=name)
            with psycopg.connect(address, autocommit=True) as connection:
                yield address, connection
        finally:
            admin.execute(f"drop database {name} with (force)")
