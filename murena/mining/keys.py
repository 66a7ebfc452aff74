"""Keys and links: those that the database declares, and those that the user adds."""

import re

from murena.compile import probes
from murena.database import names
from murena.database.catalog import Catalog
from murena.database.connection import Session
from murena.errors import DataError, InputError
from murena.model.schema import Column, Link, Table
from murena.model.wording import column_name, name, table_name

_RESERVED = re.compile(r"prediction|leaf|lower|upper|probability|_(f\d+|draw|fold|target|residual|prediction|leaf)")


class NoKeyError(DataError):
    """The target table has no key, and --key could name one."""


def add_keys(session: Session, catalog: Catalog, given: tuple[str, ...]) -> None:
    """Several --key options for one table make up a composite key."""
    keys: dict[Table, tuple[Column, ...]] = {}
    for text in given:
        columns = names.find_columns(catalog, text)
        keys[columns[0].table] = tuple(dict.fromkeys(keys.get(columns[0].table, ()) + columns))
    for table, key in keys.items():
        _require_unique(session, catalog, key, "a key", "Add a column to --key, or remove the duplicates.")
        catalog.tables[table].keys.insert(0, key)
        catalog.tables[table].has_primary_key = False  # so that it is checked for NULLs


def given_link(session: Session, catalog: Catalog, text: str) -> Link:
    sides = names.split_outside_quotes(text, "=")
    if len(sides) != 2:
        raise InputError(
            f"Cannot read --link {text!r}. Write it as CHILD.COLUMN=PARENT.COLUMN; `murena schema` proposes one."
        )
    child, parent = (names.find_columns(catalog, side) for side in sides)
    if len(child) != len(parent):
        raise InputError(f"--link {text} needs as many columns on the left as on the right.")
    with session.attempt(f"Cannot use --link {text}"):
        session.rows(probes.comparable(child, parent))
    _require_unique(
        session, catalog, parent, "the parent of a link", "Put the table with the unique values on the right."
    )
    catalog.tables[parent[0].table].keys.append(parent)
    info = catalog.tables[child[0].table]
    return Link(child, parent, info.is_unique(child) and not info.inherited)


def target_key(session: Session, catalog: Catalog, target: Column) -> tuple[Column, ...]:
    info = catalog.tables[target.table]
    for place, key in enumerate(info.keys):
        usable = target not in key and not any(column.name in info.unreadable for column in key)
        if usable and ((place == 0 and info.has_primary_key) or not session.value(probes.has_nulls(key))):
            _require_unique(session, catalog, key, "a key", "Name a unique key with --key.")
            if clash := next((column for column in key if _RESERVED.fullmatch(column.name)), None):
                raise DataError(
                    f"The key {column_name(clash)} has a name that murena needs. Mine a view that renames it."
                )
            return key
    if any(target in key for key in info.keys):
        raise DataError(f"{column_name(target)} is part of its table's key, so it cannot be predicted. Choose another.")
    raise NoKeyError(
        f"{table_name(target.table)} has no key that is unique and never NULL, and each prediction needs one. "
        f"Name one with --key {table_name(target.table)}.COLUMN; `murena schema` proposes one."
    )


def parent_is_unique(session: Session, catalog: Catalog, link: Link) -> bool:
    """Inheriting tables may repeat their parent's keys, and a key of one partition may repeat in another."""
    return not _repeats(session, catalog, link.parent)


def _repeats(session: Session, catalog: Catalog, columns: tuple[Column, ...]) -> bool:
    info = catalog.tables[columns[0].table]
    return (info.inherited or not info.is_unique(columns)) and bool(session.value(probes.has_repeats(columns)))


def _require_unique(session: Session, catalog: Catalog, columns: tuple[Column, ...], role: str, step: str) -> None:
    if _repeats(session, catalog, columns):
        listed = f"{table_name(columns[0].table)}.{','.join(name(column.name) for column in columns)}"
        raise DataError(f"{listed} repeats, so it cannot be {role}. {step}")
