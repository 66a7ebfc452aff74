"""Small questions about users' tables, asked before the search: sizes, uniqueness, times and typical values."""

from collections.abc import Sequence

from murena.compile import quoting, values
from murena.compile.joins import Joins, Restriction, TargetRows, aliased
from murena.compile.training import Training, day_of
from murena.model.features import Ref, Value
from murena.model.schema import Column, Path, Table
from murena.model.scope import Scope


def row_count(table: Table, condition: str = "true") -> str:
    return f"select count(*) from {quoting.relation(table)} where {condition}"


def checked(table: Table, condition: str) -> str:
    """Reads nothing, but fails if the condition is malformed."""
    return f"select from {quoting.relation(table)} where {quoting.user_condition(condition)} limit 0"


def comparable(child: Sequence[Column], parent: Sequence[Column]) -> str:
    """Reads nothing, but fails if the columns cannot be joined."""
    pairs = [f"c.{_name(a)} = p.{_name(b)}" for a, b in zip(child, parent, strict=True)]
    # Each side has a LIMIT of its own, or Citus would refuse tables that are not co-located.
    left, right = (
        f"(select {', '.join(dict.fromkeys(map(_name, side)))} from {quoting.relation(side[0].table)} limit 0)"
        for side in (child, parent)
    )
    return f"select 1 from {left} c, {right} p where {quoting.every(pairs)} limit 0"


def has_repeats(columns: Sequence[Column]) -> str:
    return f"select exists (select 1 from ({_groups(columns)}) g where size > 1 limit 1)"


def has_nulls(columns: Sequence[Column]) -> str:
    missing = " or ".join(f"{_name(column)} is null" for column in columns)
    return f"select exists (select 1 from {quoting.relation(columns[0].table)} where {missing} limit 1)"


def containment(child: Sequence[Column], parent: Sequence[Column], rows: int) -> str:
    """How many distinct values some rows of the child have, and how many of those the parent has."""
    present = quoting.every(f"{_name(column)} is not null" for column in child)
    sides = [
        ", ".join(f'{_name(each)} collate "C"' if each.kind.is_category else _name(each) for each in side)
        for side in (child, parent)
    ]
    some = f"select {sides[0]} from {quoting.relation(child[0].table)} where {present} limit {rows}"
    found = f"select * from held intersect select {sides[1]} from {quoting.relation(parent[0].table)}"
    return (
        f"with held as (select distinct * from ({some}) c) "
        f"select (select count(*) from held), (select count(*) from ({found}) f)"
    )


def missing_share(training: Training, column: Column) -> str:
    share = f"coalesce(avg(({_name(column)} is null)::int), 0)::float8"
    return f"select {share} from {quoting.relation(column.table)} where {training.condition()}"


def group_sizes(columns: Sequence[Column]) -> str:
    """How many groups of equal values there are, and the size of the group that a random row is in."""
    return f"select count(*), coalesce(sum(size::float8 * size) / sum(size), 0)::float8 from ({_groups(columns)}) g"


def mean_moments(columns: Sequence[Column]) -> str:
    means = ", ".join(f"avg({values.as_seconds(_name(column), column.kind)})" for column in columns)
    return f"select {means} from {quoting.relation(columns[0].table)}"


def interval_seconds(text: str) -> str:
    """Months and years count at their longest, so that a delay is never cut short."""
    return (
        "select date_part('epoch', i) + 86400 * (0.75 * date_part('year', i) + date_part('month', i)) "
        f"from (select {quoting.text(text)}::interval i) given"
    )


def target_range(training: Training) -> str:
    table = quoting.relation(training.scope.table)
    return f"select min({training.target()}), max({training.target()}) from {table} where {training.condition()}"


def class_counts(training: Training, most: int) -> str:
    """At most so many classes, in no order."""
    table = quoting.relation(training.scope.table)
    return f"select {training.target()}, count(*) from {table} where {training.condition()} group by 1 limit {most}"


def label_pairs(label: Column, parent: Column) -> str:
    columns = ", ".join(values.as_category(_name(column), column.kind) for column in (label, parent))
    return f"select {columns} from {quoting.relation(label.table)} where {_name(label)} is not null order by 1"


def late_moment(training: Training, rows: Restriction, share: float) -> str:
    """The as-of time from which about this share of the rows come, and the share that really does."""
    as_of = training.scope.as_of
    assert as_of
    moments = f"select {values.as_seconds(_name(as_of), as_of.kind)} t from {quoting.relation(as_of.table)}"
    return (
        f"with moments as ({moments} where {rows.condition}), "
        f"cut as (select percentile_disc({1 - share}) within group (order by t) since from moments) "
        "select min(since), avg(coalesce(t >= since, false)::int)::float8 from moments, cut"
    )


def calendar(column: Column, rows: Restriction) -> str:
    """On how many days a moment falls, and the days from the first of them to the last."""
    days = f"select {day_of(column)} d from {quoting.relation(column.table)} where {rows.condition}"
    return f"select count(distinct d), coalesce(max(d) - min(d), 0) from ({days}) days"


def distinct_counts(table: Table, groups: Sequence[tuple[Column, ...]], rows: Restriction) -> str:
    """The number of rows, and of distinct values of each group of columns; dates by their day."""
    listed = [", ".join(day_of(each) if each.kind.is_moment else _name(each) for each in group) for group in groups]
    counts = "".join(f", count(distinct ({each}))" for each in listed)
    return f"select count(*){counts} from {quoting.relation(table)} where {rows.condition}"


def earlier_shares(scope: Scope, rows: Restriction, path: Path, moments: Sequence[Ref], cut: Column) -> str:
    """For each moment, the share of the path's rows in which it is earlier than the target row's `cut`."""
    targets = TargetRows(scope, rows)
    joins = Joins(targets, required=path)
    limit = values.as_seconds(joins.column((), cut), cut.kind)
    times = [values.as_seconds(joins.column(each.path, each.column), each.column.kind) for each in moments]
    body = f"select {', '.join(f'avg(({each} < {limit})::int)::float8' for each in times)} from {joins.sql()}"
    return targets.preamble() + body


def value_profiles(
    scope: Scope,
    rows: Restriction,
    path: Path,
    wanted: Sequence[Value],
    identity: Sequence[Column],
    most_rows: int,
    points: Sequence[float],
    most_categories: int,
) -> str:
    """What the target rows can see along a path, as rows of (place in `wanted`, category, count, quantiles).

    A number has one row. Place -1 has the ages of the related rows, in seconds, and place -2 those of each target
    row's latest one. Where there are too many rows, a hash of `identity` picks some.
    """
    targets = TargetRows(scope, rows)
    joins = Joins(targets, required=path)
    gates, event_gates = scope.gates(path), scope.event_gates(path)
    seen = [
        joins.masked(joins.value(each), [g for g in scope.gates((), each.refs) if g not in gates]) for each in wanted
    ]
    age = f"{joins.as_of()} - {joins.known(event_gates)}" if event_gates else "null::float8"
    who = ", ".join(joins.key())
    which = ", ".join([joins.column(path, column) for column in identity] or seen or ["1"])
    columns = [f"{age} as age", f"row({who})::text as who", f"row({which})::text as which", *aliased(seen, "v")]
    where = quoting.every([joins.open(gates)])
    pairs = f"select {', '.join(columns)} from {joins.sql()} where {where}"
    quantiles = f"percentile_disc({quoting.numbers(points)}) within group "
    latest = "select min(age) age from pairs where age is not null group by who"
    order = "hashtextextended(which || who, 0)"
    parts = [
        f"select -1, null::text, count(*), {quantiles}(order by age) from few",
        f"select -2, null, count(*), {quantiles}(order by age) from ({latest}) latest",
    ]
    for place, value in enumerate(wanted):
        column = f"v{place}"
        if value.is_category:
            counts = (
                f"select {place}, {column}, count(*), null::float8[] from few where {column} is not null group by 2"
            )
            parts.append(f"({counts} order by 3 desc, 2 limit {most_categories})")
        else:
            parts.append(f"select {place}, null, count({column}), {quantiles}(order by {column}) from few")
    # Hashing is skipped where every row is taken anyway.
    few = f"select * from pairs order by case when (select count(*) from pairs) > {most_rows} then {order} end"
    return (
        (targets.preamble().rstrip() + ", " if rows.at_most else "with ")
        + f"pairs as materialized ({pairs}), few as materialized ({few} limit {most_rows})\n"
        + "\nunion all ".join(parts)
    )


def _groups(columns: Sequence[Column]) -> str:
    names = [_name(column) for column in columns]
    present = quoting.every(f"{name} is not null" for name in names)
    return f"select count(*) size from {quoting.relation(columns[0].table)} where {present} group by {', '.join(names)}"


def _name(column: Column) -> str:
    return quoting.identifier(column.name)
