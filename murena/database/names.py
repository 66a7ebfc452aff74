"""From names as users type them to the tables and columns that they mean."""

import difflib
import re
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from murena.database.catalog import Catalog
from murena.errors import InputError
from murena.model import wording
from murena.model.schema import Column, Table

T = TypeVar("T")
_PART = re.compile(r'\s*(?:"((?:[^"]|"")+)"|([^".]*[^".\s]))\s*(?:\.(?!\s*$)|$)')


def split_outside_quotes(text: str, separator: str, most: int = 0) -> list[str]:
    places = [match.start() for match in re.finditer(r'"[^"]*"|' + re.escape(separator), text) if match[0] == separator]
    places = places[: most or None]
    return [text[start + 1 : end] for start, end in zip([-1, *places], [*places, len(text)], strict=True)]


def parts_of(text: str) -> list[str]:
    parts: list[str] = []
    place = 0
    while place < len(text) or not parts:
        match = _PART.match(text, place)
        if not match:
            raise InputError(f"Cannot read the name {text!r}. Put double quotes around a part with a dot or a quote.")
        parts.append(match[1].replace('""', '"') if match[1] else match[2])
        place = match.end()
    return parts


def find_table(catalog: Catalog, text: str) -> Table:
    return _table(catalog, parts_of(text))


def find_column(catalog: Catalog, text: str) -> Column:
    *table, name = parts_of(text)
    if not table:
        holders = [info.columns[each] for info in catalog.tables.values() for each in info.columns if _same(each, name)]
        example = wording.column_name(holders[0]) if holders else "Customer.CreditLine"
        raise InputError(f"{wording.name(name)} is not of the form TABLE.COLUMN, such as {example}.")
    return column_of(catalog, _table(catalog, table), name)


def find_columns(catalog: Catalog, text: str) -> tuple[Column, ...]:
    """TABLE.COLUMN, or for a composite key TABLE.FIRST,SECOND."""
    first, *others = split_outside_quotes(text, ",")
    found = [find_column(catalog, first)]
    for other in others:
        parts = parts_of(other)
        found.append(find_column(catalog, other) if parts[1:] else column_of(catalog, found[0].table, parts[0]))
    if len({column.table for column in found}) > 1:
        raise InputError(f"The columns of {text!r} must be in one table.")
    return tuple(found)


def find_table_or_column(catalog: Catalog, text: str) -> Table | Column:
    parts = parts_of(text)
    is_table = len(parts) == 1 or (len(parts) == 2 and any(_names(table, parts) for table in catalog.tables))
    if not is_table:
        return find_column(catalog, text)
    table = _table(catalog, parts)
    if len(parts) == 2 and any(
        _names(other, parts[:1]) and any(_same(name, parts[1]) for name in info.columns)
        for other, info in catalog.tables.items()
    ):
        raise InputError(
            f"{text} is both a table and a column. Name the column with its schema, or leave it off the table."
        )
    return table


def column_of(catalog: Catalog, table: Table, name: str) -> Column:
    columns = catalog.tables[table].columns.values()
    what = f"column {wording.name(name)} in {wording.table_name(table)}"
    return _one(what, [name], columns, lambda column: [column.name], lambda column: wording.name(column.name))


def _table(catalog: Catalog, parts: list[str]) -> Table:
    what = f"table {'.'.join(map(wording.name, parts))}"
    return _one(
        what,
        parts,
        catalog.tables,
        lambda table: [table.schema, table.name][-len(parts) :],
        lambda table: f"{wording.name(table.schema)}.{wording.name(table.name)}",
    )


def _names(table: Table, parts: list[str]) -> bool:
    return all(map(_same, [table.schema, table.name][-len(parts) :], parts))


def _same(name: str, typed: str) -> bool:
    return name.casefold() == typed.casefold()


def _one(
    what: str, typed: list[str], items: Iterable[T], parts: Callable[[T], Sequence[str]], shown: Callable[[T], str]
) -> T:
    """The item named as typed, else ignoring case."""
    items = list(items)
    similar = [item for item in items if len(parts(item)) == len(typed) and all(map(_same, parts(item), typed))]
    found = [item for item in similar if list(parts(item)) == typed] or similar
    if len(found) == 1:
        return found[0]
    if found:
        raise InputError(f"The {what} could be {' or '.join(map(shown, found[:6]))}. Type one of them in full.")
    spellings = {".".join(parts(item)).casefold(): item for item in items}
    nearest = difflib.get_close_matches(".".join(typed).casefold(), spellings, 1, 0.5)
    if nearest:
        raise InputError(f"There is no {what}. Did you mean {shown(spellings[nearest[0]]).removeprefix('public.')}?")
    listed = ", ".join(shown(item).removeprefix("public.") for item in items[:12]) + (", ..." if items[12:] else "")
    raise InputError(f"There is no {what}. " + (f"There are: {listed}." if items else "This database has no tables."))
