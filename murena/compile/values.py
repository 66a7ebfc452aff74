"""Columns as clean numbers, categories and moments.

A number is a float8 that is zero or between 1e-60 and 1e60 in size; anything larger, infinite or NaN is NULL.
Within those limits no product or sum that murena builds can overflow or underflow, which PostgreSQL treats as errors.
Nothing here depends on the session's time zone, date style or collation.
"""

from collections.abc import Sequence

from murena.compile import quoting
from murena.model.features import Comparison, Condition, Reading
from murena.model.schema import Kind

_SIGNS = {Comparison.EQUAL: "=", Comparison.OTHER: "<>", Comparison.AT_MOST: "<=", Comparison.ABOVE: ">"}
_CALENDAR = {Reading.MONTH: "month", Reading.DAY: "day", Reading.WEEKDAY: "isodow", Reading.HOUR: "hour"}

Operand = tuple[str, Kind]


def tamed(sql: str, kind: str = "float8") -> str:
    large, small = f"1e60::{kind}", f"1e-60::{kind}"
    return f"case when abs({sql}) < {small} then 0 when abs({sql}) <= {large} then {sql}::float8 end"


def as_number(sql: str, kind: Kind) -> str:
    match kind:
        case Kind.FLOAT:
            return tamed(sql)
        case Kind.NUMERIC:
            return tamed(sql, "numeric")
        case Kind.DECIMAL:
            return f"nullif({sql}, 'NaN')::float8"
        case Kind.MONEY:
            return f"{sql}::numeric::float8"
        case Kind.INTERVAL:
            return f"case when isfinite({sql}) then date_part('epoch', {sql}) / 86400 end"
        case Kind.TIME:
            return f"(date_part('epoch', {sql}) / 3600)"
        case Kind.DATE | Kind.TIMESTAMP:
            return f"({as_seconds(sql, kind)} / 86400)"
        case Kind.BOOLEAN:
            return f"{sql}::int::float8"
    return f"{sql}::float8"


def as_category(sql: str, kind: Kind) -> str:
    if kind is Kind.MONEY:  # its text follows the locale
        sql += "::numeric"
    return f'({sql}::text collate "C")'


def as_seconds(sql: str, kind: Kind, otherwise: str = "null") -> str:
    """Seconds since 1970. Dates, and timestamps without a zone, are read as UTC."""
    seconds = f"({sql} - date '1970-01-01') * 86400::float8" if kind is Kind.DATE else f"date_part('epoch', {sql})"
    return f"case when isfinite({sql}) then {seconds} else {otherwise} end"


def read(reading: Reading, operands: Sequence[Operand]) -> str:
    match reading:
        case Reading.NUMBER:
            return as_number(*operands[0])
        case Reading.CATEGORY:
            return as_category(*operands[0])
        case Reading.PRODUCT:
            return f"({as_number(*operands[0])} * {as_number(*operands[1])})"
        case Reading.GAP:
            return f"(({as_seconds(*operands[0])} - {as_seconds(*operands[1])}) / 86400)"
    seconds = as_seconds(*operands[0])
    moment = f"timestamp '1970-01-01' + {seconds} * interval '1 second'"
    return f"case when abs({seconds}) < 1e11 then date_part('{_CALENDAR[reading]}', {moment}) end"


def effort(sql: str) -> int:
    """About how many comparisons' worth of work an expression from this module is. A plain cast is none."""
    return 2 * sql.count("case when") + 4 * sql.count("date_part(") + 8 * (sql.count("'NaN')") + sql.count("::numeric"))


def holds(condition: Condition, value: str) -> str:
    operand = condition.operand
    if operand is None:
        return f"{value} is null"
    literal = quoting.text(operand) if isinstance(operand, str) else quoting.number(operand)
    return f"{value} {_SIGNS[condition.comparison]} {literal}"
