"""The one transaction in which a model changes."""

import logging
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy
from psycopg import errors

from murena.compile import quoting
from murena.database.connection import Session, transaction
from murena.errors import DatabaseError
from murena.store import catalog, names

log = logging.getLogger("murena")

_MODEL_LOCKS, _CATALOG_LOCKS = 0x6D757265, 0x6D757266
_OVERTAKEN = (errors.SerializationFailure, errors.UniqueViolation, errors.DuplicateSchema, errors.DuplicateTable)
_MOST_OVERTAKEN = 5


class _Busy(Exception):
    pass


class _Overtaken(Exception):
    """Another run committed between this one's snapshot and its lock."""


@contextmanager
def writing(engine: sqlalchemy.Engine, name: str) -> Iterator[Session]:
    """A snapshot with the catalog in place and the name locked, acting as the role that owns the model.

    Waiting inside the transaction would leave its snapshot stale, so a busy lock means starting again.
    """
    pause, overtaken = 0.0, 0
    while True:
        try:
            with transaction(engine) as session:
                _begin(session, name, last_try=overtaken == _MOST_OVERTAKEN)
                yield session
            return
        except _Overtaken:
            overtaken += 1
        except _Busy:
            if not pause:
                log.info("Waiting for another murena run to finish")
            pause = min(pause + 0.1, 2)
            time.sleep(pause)


def _begin(session: Session, name: str, *, last_try: bool) -> None:
    _lock(session, _MODEL_LOCKS, zlib.crc32(name.encode()) >> 1)
    try:
        if (installed := catalog.installed_version(session)) < len(catalog.scripts()):
            _lock(session, _CATALOG_LOCKS, 0)
            catalog.upgrade(session, installed)
        _act_as_owner(session, name)
        # Writing the row fails if it has changed since the snapshot.
        if not session.run(f"update murena_internal.names set version = version where name = {quoting.text(name)}"):
            session.run(f"insert into murena_internal.names values ({quoting.text(name)})")
    except sqlalchemy.exc.DBAPIError as error:
        if isinstance(error.orig, _OVERTAKEN) and not last_try:
            raise _Overtaken from None
        raise
    _check_rights(session)


def _lock(session: Session, family: int, number: int) -> None:
    if not session.value(f"select pg_try_advisory_xact_lock({family}, {number})"):
        raise _Busy


def _act_as_owner(session: Session, name: str) -> None:
    """So that every version has one owner, and holds only rows which that owner may read."""
    for owner, is_member in session.rows(
        "select pg_get_userbyid(relowner), pg_has_role(relowner, 'member') from pg_class "
        f"where relnamespace = 'murena'::regnamespace and relname = {quoting.text(name)} "
        "and pg_get_userbyid(relowner) <> current_user"
    ):
        if not is_member:
            raise DatabaseError(
                f"{names.shown(name)} belongs to the role {owner}. Ask to be made a member of it, or use another name."
            )
        session.run(f"set local role {quoting.identifier(owner)}")


def _check_rights(session: Session) -> None:
    lacking = session.rows("""
        select 'CREATE on the schema ' || name from unnest(array['murena', 'murena_internal']) name
        where not has_schema_privilege(name, 'create')
        union all select action || ' on murena_internal.' || name
        from unnest(array['names', 'versions', 'nodes', 'terms']) name,
            unnest(array['SELECT', 'INSERT', 'DELETE']) action
        where not has_table_privilege('murena_internal.' || name, action)
        union all select 'SELECT on murena.models' where not has_table_privilege('murena.models', 'select')""")
    if lacking:
        raise DatabaseError(
            f"This role cannot store models: it lacks {', '.join(right for (right,) in lacking[:4])}. "
            "Ask for that, or mine with --out FILE --no-store."
        )
