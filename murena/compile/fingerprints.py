"""For each training row, a 64-bit hash of all that its features could read. It costs far less than they do.

Conditions, windows and times are ignored, so a fingerprint may change when no feature does, but not the reverse.
"""

import hashlib
from collections.abc import Sequence

from murena.compile import quoting
from murena.compile.features import key_columns
from murena.compile.joins import aliased, matching, names
from murena.compile.training import Training
from murena.model.features import Feature
from murena.model.schema import Column, Kind, Path
from murena.model.scope import Reads, Scope

_PRINT = "_fingerprint"


def reads(training: Training, features: Sequence[Feature]) -> Reads:
    """The columns that a feature table depends on."""
    scope = training.scope
    found = scope.reads(features)
    found[()] |= {scope.target, *training.folds.groups}
    return found


def select(training: Training, features: Sequence[Feature]) -> str:
    """The key and the fingerprint. Each table is reduced before it is joined, so that no row is multiplied."""
    scope = training.scope
    hashed, rows = _hashed(scope, reads(training, features), (), training.condition())
    return f"select {', '.join(f't.{column}' for column in key_columns(scope))}, {hashed} as {_PRINT} from {rows}"


def differing(kept: str, training: Training, features: Sequence[Feature]) -> str:
    """The keys whose fingerprint is not the kept one, each with today's, or with NULL if its row is gone."""
    key = ", ".join(key_columns(training.scope))
    rows = f"{kept} o full join ({select(training, features)}) n using ({key})"
    return f"select {key}, n.{_PRINT} from {rows} where o.{_PRINT} is distinct from n.{_PRINT}"


def patch(kept: str, differing: str, scope: Scope) -> str:
    return (
        f"delete from {kept} where {among(differing, scope)};\n"
        f"insert into {kept} select * from {differing} where {_PRINT} is not null"
    )


def among(keys: str, scope: Scope) -> str:
    key = ", ".join(key_columns(scope))
    return f"({key}) in (select {key} from {keys})"


def _hashed(scope: Scope, read: Reads, path: Path, condition: str) -> tuple[str, str]:
    """The hash of one row at the end of the path, with all that hangs on it, and the FROM clause for that."""
    columns, table = sorted(read[path]), path[-1].table if path else scope.table
    listed = ", ".join(quoting.identifier(column.name) for column in columns)
    rows = f"(select {listed} from {quoting.relation(table)} where {condition}) t"
    filed_under = path[-1].end if path else scope.key
    parts = [_hashing(column) for column in columns if column not in filed_under]
    for number, below in enumerate(each for each in sorted(read) if each and each[:-1] == path):
        arc = below[-1]
        filters = quoting.every(quoting.user_condition(sql) for filtered, sql in scope.filters if filtered == arc.table)
        hashed, related = _hashed(scope, read, below, filters)
        ends = [_named(column) for column in arc.end]
        on = matching(names(f"b{number}.k", len(ends)), [_named(column) for column in arc.start])
        total = f"select {', '.join(aliased(ends, 'k'))}, sum({hashed}) as h from {related} group by {', '.join(ends)}"
        rows += f"\nleft join ({total}) b{number} on {on}"
        parts.append(("hash_numeric_extended", f"coalesce(b{number}.h, 1)"))
    hashed = "2::bigint"  # of a row with nothing but its foreign key, so that the sum counts such rows
    for place, (function, value) in enumerate(parts):
        # The hash of a zero is its seed, so each place stirs in a constant of its own.
        salt = int.from_bytes(hashlib.sha256(str(place).encode()).digest()[:7])
        hashed = f"{function}({value}, {hashed} # {salt})"
    return hashed, rows


def _hashing(column: Column) -> tuple[str, str]:
    """A hash function and its argument."""
    if column.kind is Kind.FLOAT:
        return "hashfloat8extended", f"coalesce({_named(column)}::float8, 'NaN')"
    return "hashtextextended", f"""coalesce('=' || {_named(column)}::text, '') collate "C\""""


def _named(column: Column) -> str:
    return f"t.{quoting.identifier(column.name)}"
