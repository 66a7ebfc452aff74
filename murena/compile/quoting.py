"""The only ways in which names and values enter SQL."""

from collections.abc import Iterable, Sequence

from murena.model.schema import Table


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def relation(table: Table) -> str:
    return f"{identifier(table.schema)}.{identifier(table.name)}"


def text(value: str) -> str:
    """A string literal that reads the same under any standard_conforming_strings, and prints on one line."""
    value = value.replace("'", "''")
    if "\\" not in value and value.isprintable():
        return f"'{value}'"
    escaped = (char if char.isprintable() else f"\\U{ord(char):08x}" for char in value.replace("\\", "\\\\"))
    return f"E'{''.join(escaped)}'"


def number(value: float) -> str:
    """A float8 literal that holds every bit."""
    return f"'{float(value)!r}'::float8"


def numbers(values: Iterable[float]) -> str:
    return "'{" + ",".join(repr(float(value)) for value in values) + "}'::float8[]"


def texts(values: Iterable[str]) -> str:
    return f"array[{', '.join(map(text, values))}]::text[]"


def user_condition(condition: str) -> str:
    """The user's own SQL. The line break ends any comment in it."""
    return f"({condition.strip().rstrip(';')}\n)"


def total(terms: Sequence[str]) -> str:
    """A sum, nested in balanced groups because PostgreSQL's stack limits the depth of an expression."""
    if len(terms) <= 16:
        return " + ".join(terms) or "0::float8"
    middle = len(terms) // 2
    return f"({total(terms[:middle])}) + ({total(terms[middle:])})"


def every(conditions: Iterable[str]) -> str:
    return " and ".join(filter(None, conditions)) or "true"
