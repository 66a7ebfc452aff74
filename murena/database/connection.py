"""Connections, and the transactions in which all work happens."""

import logging
import re
import time
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any, cast
from weakref import WeakSet

import psycopg
import sqlalchemy
from psycopg.conninfo import conninfo_to_dict

from murena.errors import DatabaseError, InputError

log = logging.getLogger("murena.sql")

OLDEST_SERVER = 150000  # the first with security_invoker views
LOCK_TIMEOUT = "30s"
_SETTINGS = {
    "application_name": "murena",
    "client_encoding": "UTF8",
    "jit": "off",
    "datestyle": "ISO",  # psycopg reads time stamps in no other style; the order of day and month in input stays
    "timezone": "UTC",
    "intervalstyle": "postgres",
    "extra_float_digits": "3",
}
# The user's own, stricter or more generous, choices stand. With the default effective_cache_size the planner would
# read a whole large table through an index, in random order, and take twice as long.
_DEFAULTS = f"""
    select set_config('lock_timeout', '{LOCK_TIMEOUT}', true) where current_setting('lock_timeout') = '0';
    select set_config('work_mem', '64MB', true) where pg_size_bytes(current_setting('work_mem')) < 64 * 1024 * 1024;
    select set_config(name, current_setting('shared_buffers'), true) from pg_settings
        where name = 'effective_cache_size' and source = 'default';
    select set_config('client_connection_check_interval', '1s', true) where version() like '%linux%'"""
# By SQLSTATE, or by the class that its first two characters name.
_ADVICE = {
    "25006": "To mine without writing, add --out FILE --no-store.",
    "25P03": "murena computes between statements: raise idle_in_transaction_session_timeout for this role.",
    "25P04": "Raise transaction_timeout for this role, or mine with a --time-limit.",
    "40": "Try again. On a standby, hot_standby_feedback or a longer max_standby_streaming_delay helps.",
    "42501": "Ask for that right, or mine with --out FILE --no-store.",
    "53100": "Free some space on the server and try again.",
    "53400": "Raise that limit for this role, or mine with a smaller --sample or --depth.",
    "55P03": "Another transaction holds a lock; try again when it has ended.",
    "57014": "Raise statement_timeout for this role, or mine with a smaller --sample or --depth.",
    "57": "Try again when the server answers.",
    "08": "Try again when the server answers (on Citus, every worker too).",
}
_LOST = "08006"  # libpq's own errors have no SQLSTATE


def engine_for(source: str | sqlalchemy.Engine | None) -> sqlalchemy.Engine:
    """`source` is anything that libpq understands, or an engine; None means libpq's environment variables."""
    if isinstance(source, sqlalchemy.Engine):
        if source.dialect.name != "postgresql":
            raise InputError(f"murena works with PostgreSQL, and this engine is for {source.dialect.name}.")
        if source.dialect.driver == "psycopg":
            return source
        source = source.url.set(drivername="postgresql").render_as_string(hide_password=False)
    scheme, separator, rest = (source or "").strip().partition("://")
    address = scheme.lower().partition("+")[0] + separator + rest if separator else scheme
    try:
        parameters: dict[str, Any] = conninfo_to_dict(address)
    except psycopg.Error:
        # libpq's own message would repeat the text, password and all.
        raise InputError("The database address is not valid. Write it as postgresql://user@host:5432/name.") from None
    parameters = {"fallback_application_name": "murena", **parameters, "client_encoding": "UTF8"}
    return sqlalchemy.create_engine(
        "postgresql+psycopg://",
        creator=lambda: psycopg.connect(**parameters, prepare_threshold=None),
        poolclass=sqlalchemy.NullPool,
        use_native_hstore=False,
    )


class Session:
    """One transaction. Statements are complete text: names and values are quoted by `murena.compile.quoting`."""

    def __init__(self, connection: sqlalchemy.Connection) -> None:
        self.engine = connection.engine
        self._connection = connection.execution_options(no_parameters=True, stream_results=False)
        self._driver = cast("psycopg.Connection[Any]", connection.connection.driver_connection)
        self._copies: WeakSet[Generator[Any, None, None]] = WeakSet()
        # Prepared statements would outlive the transaction, which a pooler does not allow.
        self._threshold, self._driver.prepare_threshold = self._driver.prepare_threshold, None

    def close(self) -> None:
        """A half-read COPY holds the connection, so it must end before the transaction can."""
        self._driver.prepare_threshold = self._threshold
        for rows in list(self._copies):
            rows.close()

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return self.table(sql)[1]

    def table(self, sql: str) -> tuple[list[str], list[tuple[Any, ...]]]:
        """The column names and the rows."""
        with _logged(sql):
            result = self._connection.exec_driver_sql(sql)
            return list(result.keys()), [tuple(row) for row in result]

    def row(self, sql: str) -> tuple[Any, ...]:
        return self.rows(sql)[0]

    def value(self, sql: str) -> Any:
        return self.row(sql)[0]

    def run(self, sql: str) -> int:
        """Returns how many rows it wrote."""
        with _logged(sql):
            return self._connection.exec_driver_sql(sql).rowcount

    def insert(self, relation: str, rows: Iterable[Sequence[Any]], types: Sequence[str] = ()) -> None:
        """With the columns' `types`, rows travel in the binary format."""
        sql = f"copy {relation} from stdin{' (format binary)' if types else ''}"
        with _logged(sql), self._driver.cursor() as cursor, cursor.copy(sql.encode()) as copy:
            if types:
                copy.set_types(types)
            for row in rows:
                copy.write_row(row)

    def binary_rows(self, sql: str) -> Iterator[bytes | bytearray | memoryview]:
        """The rows of a query in COPY's binary format, header and trailer included."""

        def read() -> Generator[bytes | bytearray | memoryview, None, None]:
            statement = f"copy ({sql}) to stdout (format binary)".encode()
            with _logged(sql), self._driver.cursor() as cursor, cursor.copy(statement) as copy:
                yield from copy

        self._copies.add(rows := read())
        return rows

    def cancel(self) -> None:
        """Stop the running statement, from another thread."""
        with suppress(psycopg.Error):
            self._driver.cancel_safe(timeout=5)

    @contextmanager
    def attempt(self, complaint: str) -> Iterator[None]:
        """Statements built from the user's own text. If the server finds them malformed, the user is told which."""
        try:
            yield
        except sqlalchemy.exc.DBAPIError as error:
            if isinstance(error.orig, psycopg.ProgrammingError | psycopg.DataError | psycopg.NotSupportedError):
                raise InputError(f"{complaint}: {_words(error.orig)}") from None
            raise


@contextmanager
def transaction(
    engine: sqlalchemy.Engine, *, read_only: bool = False, snapshot: bool = True, first: str = ""
) -> Iterator[Session]:
    """Everything or nothing. With `snapshot`, every statement sees the same data. Settings end with it.

    `first` is SQL to run before any query.
    """
    mode = f"isolation level {'repeatable read' if snapshot else 'read committed'}{', read only' if read_only else ''}"
    settings = "".join(f"set local {name} = '{value}'; " for name, value in _SETTINGS.items())
    committing = False
    try:
        with _connect(engine) as connection, connection.begin(), closing(Session(connection)) as session:
            session.run(f"set transaction {mode}; {first}; {settings}{_DEFAULTS}")
            if session.value("select current_setting('citus.version', true) is not null"):
                _reach_workers(session, read_only)
            yield session
            committing = not read_only
    except (sqlalchemy.exc.DBAPIError, psycopg.Error) as error:
        raise _explained(getattr(error, "orig", error), committing) from None


def _reach_workers(session: Session, read_only: bool) -> None:
    """Has Citus repeat the settings on its workers. It sends them a SET's whole message, so each goes alone."""
    if not read_only:
        # Over several connections to a worker, Citus could neither keep one snapshot there nor create functions.
        session.run("set local citus.multi_shard_modify_mode = 'sequential'")
    session.run("set local citus.propagate_set_commands = 'local'")
    for name, value in {**_SETTINGS, "work_mem": session.value("show work_mem")}.items():
        session.run(f"set local {name} = '{value}'")


def _connect(engine: sqlalchemy.Engine) -> sqlalchemy.Connection:
    try:
        connection = engine.connect().execution_options(isolation_level="READ COMMITTED")  # never autocommit
    except sqlalchemy.exc.DBAPIError as error:
        reason = str(error.orig).strip().splitlines()[0].removeprefix("connection failed: ").rstrip(".")
        raise DatabaseError(f"Cannot connect: {reason}. Check --db, MURENA_DB or the PG* variables.") from None
    except sqlalchemy.exc.TimeoutError:
        raise DatabaseError("The engine's pool has no free connection. Return one, or enlarge the pool.") from None
    if (major := int((connection.dialect.server_version_info or (0,))[0])) * 10000 < OLDEST_SERVER:
        connection.close()
        raise DatabaseError(f"murena needs PostgreSQL {OLDEST_SERVER // 10000} or later; this is {major}.")
    return connection


@contextmanager
def _logged(sql: str) -> Iterator[None]:
    started = time.perf_counter()
    try:
        yield
    finally:
        log.debug("%.3f s: %s", time.perf_counter() - started, sql)


def _words(error: BaseException) -> str:
    diagnosis = error.diag if isinstance(error, psycopg.Error) else None
    text = ((diagnosis and diagnosis.message_primary) or str(error)).strip().partition("\n")[0]
    return " ".join(filter(None, [text.rstrip(".") + ".", diagnosis.message_hint if diagnosis else None]))


def _explained(error: BaseException, committing: bool) -> DatabaseError:
    state = getattr(error, "sqlstate", None) or (_LOST if isinstance(error, psycopg.OperationalError) else "")
    step = _ADVICE.get(state) or _ADVICE.get(state[:2], "")
    outcome = "It was committing, so see murena list for the outcome." if committing else "Nothing was changed."
    node = re.search(r"while executing command on (\S+)", str(error))
    speaker = f"The Citus node {node[1]}" if node else "PostgreSQL"
    return DatabaseError(f"{speaker} says: {_words(error)} {outcome} {step}".strip())
