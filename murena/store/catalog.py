"""Installing and upgrading murena's catalog."""

from pathlib import Path

from murena.database.connection import Session
from murena.errors import DatabaseError
from murena.resources import SQL

# A function, since a snapshot that is older than the catalog would see its tables but none of their rows.
_VERSION = "murena_internal.catalog_version()"


def scripts(folder: Path = SQL) -> list[Path]:
    """The nth makes version n."""
    return [folder / "catalog.sql", *sorted((folder / "migrations").glob("*.sql"))]


def installed_version(session: Session, folder: Path = SQL) -> int:
    """Zero if there is no catalog."""
    if not session.rows(
        "select 1 from pg_proc join pg_namespace n on n.oid = pronamespace "
        "where nspname = 'murena_internal' and proname = 'catalog_version'"
    ):
        return 0
    version: int = session.value(f"select {_VERSION}")
    if version > len(scripts(folder)):
        raise DatabaseError(f"A newer murena wrote this database's catalog (version {version}). Upgrade murena.")
    return version


def upgrade(session: Session, installed: int, folder: Path = SQL) -> None:
    every = scripts(folder)
    for script in every[installed:]:
        session.run(script.read_text(encoding="utf-8"))
    session.run(
        f"create or replace function {_VERSION} returns integer language sql stable as 'select {len(every)}'; "
        f"grant execute on function {_VERSION} to public"
    )
