"""Target rows picked by their keys."""

from collections.abc import Sequence

from murena.compile import quoting
from murena.compile.features import key_columns
from murena.compile.joins import Restriction
from murena.model.scope import Scope

# What an array literal is most likely to be, or to be cast to without being asked.
_WIDER = {"smallint": "bigint", "integer": "bigint", "character varying": "text"}


def array_type(key_type: str) -> str:
    return _WIDER.get(key_type, key_type) + "[]"


def among_arguments(scope: Scope) -> Restriction:
    """The rows whose keys are in a function's arguments: one array for each key column."""
    columns = key_columns(scope)
    arguments = [f"${place}" for place in range(1, len(columns) + 1)]
    tests = [f"{column} = any({argument})" for column, argument in zip(columns, arguments, strict=True)]
    if len(columns) > 1:
        tests.append(f"({', '.join(columns)}) in (select * from unnest({', '.join(arguments)}))")
    return Restriction(quoting.every(tests))


def one_row(scope: Scope, key: Sequence[str]) -> Restriction:
    """The literals have no type, so the server reads each as its column's."""
    pairs = zip(key_columns(scope), key, strict=True)
    return Restriction(quoting.every(f"{column} = {quoting.text(value)}" for column, value in pairs))


def where(condition: str | None) -> Restriction:
    return Restriction(quoting.user_condition(condition) if condition else None)
