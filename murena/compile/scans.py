"""One scan of a path computes the partials of all its features. There are three shapes.

* By anchor, where time plays no part: group the related rows by their foreign key, once for all target rows.
* By pairs, for short histories: join each target row to its earlier rows and group by its key.
* Running, through hubs: sort related rows and target rows together by time, and read off running totals.
"""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Literal

from murena.compile import quoting, values
from murena.compile.joins import Joins, TargetRows, aliased, matching, names
from murena.compile.partials import Partial
from murena.model.features import Comparison
from murena.model.schema import Path, anchor_of
from murena.model.scope import Gate, Scope

_LATERAL_EFFORT = 16  # in the units of `values.effort`; it also rules out a parallel plan


@dataclass(frozen=True)
class Scan:
    """Its query has the columns k0, k1, ... to join on, and p0, p1, ... for its partials."""

    path: Path
    shape: Literal["anchor", "pairs", "running"]
    gates: tuple[Gate, ...] = ()

    @classmethod
    def of(cls, partial: Partial, scope: Scope) -> "Scan":
        path = partial.graph.path
        if not partial.gates:
            return cls(path, "anchor")
        if path in scope.hubs and partial.function != "distinct" and not _tests_hidden_null(partial, scope):
            return cls(path, "running", partial.gates)
        return cls(path, "pairs")

    def joins_on(self, target: Joins, alias: str) -> str:
        """Its join condition. Plain columns are compared, since Citus pushes no other join down."""
        if self.shape != "anchor":
            return matching(names(f"{alias}.k", len(target.key())), target.key())
        keys, visible = _anchor(target, self.path)
        anchor = anchor_of(self.path)
        # Citus finds a key's shard only through the target's own column, not through a parent's copy of it.
        origins = [target.origin(anchor, column) for column in self.path[len(anchor)].start]
        found = "" if origins == keys else f"{keys[0]} is not null"
        return quoting.every([matching(names(f"{alias}.k", len(keys)), origins), found, visible])

    def sql(self, rows: TargetRows, partials: Sequence[Partial]) -> str:
        if self.shape == "anchor":
            return _grouped(rows, self.path, partials, ())
        return _paired(rows, self.path, partials) if self.shape == "pairs" else _running(rows, self, partials)


class _Row:
    """The expressions of one joined row. Costly ones that many aggregates read are computed only once."""

    def __init__(self, joins: Joins) -> None:
        self.joins = joins
        self._marks: dict[str, str] = {}

    def shared(self, sql: str) -> str:
        """A mark that `select` replaces. No name or value can hold a NUL."""
        return self._marks.setdefault(sql, f"\0{len(self._marks)}\0")

    def select(self, columns: str) -> str:
        """Up to the end of the FROM clause."""
        pieces, expressions = columns.split("\0"), list(self._marks)
        uses = Counter(map(int, pieces[1::2]))
        waste = {n: (count - 1) * values.effort(expressions[n]) for n, count in uses.items()}
        once = [n for n in uses if waste[n]] if sum(waste.values()) > _LATERAL_EFFORT else []
        written = dict(enumerate(expressions)) | {n: f"x.v{n}" for n in once}
        pieces[1::2] = [written[int(n)] for n in pieces[1::2]]
        # OFFSET 0 keeps the expressions from being inlined again; LATERAL still lets a key reach the tables.
        computed = ", ".join(f"{expressions[n]} as v{n}" for n in once)
        lateral = f"\n  cross join lateral (select {computed} offset 0) x" if once else ""
        return f"select {''.join(pieces)}\n  from {self.joins.sql()}{lateral}"


def _anchor(target: Joins, path: Path) -> tuple[list[str], str]:
    """The columns that the related rows refer to, and the condition, if any, on which the target row sees them."""
    anchor = anchor_of(path)
    return [target.column(anchor, column) for column in path[len(anchor)].start], target.open(
        target.scope.gates(anchor)
    )


def _tests_hidden_null(partial: Partial, scope: Scope) -> bool:
    """Whether a row can match while a value is still hidden and stop matching later, which no running total shows."""
    path = partial.graph.path
    tested = [each.value for each in partial.graph.conditions if each.comparison is Comparison.MISSING]
    return any(scope.event_gates(path, value.refs) != scope.event_gates(path) for value in tested)


def _grouped(rows: TargetRows, path: Path, partials: Sequence[Partial], gates: tuple[Gate, ...]) -> str:
    """Related rows grouped by foreign key and, if there are gates, by the time `known`."""
    root = path[: len(anchor_of(path)) + 1]
    joins = Joins(rows, root, path)
    row = _Row(joins)
    keys = [joins.column(root, column) for column in root[-1].end]
    columns, groups, where = aliased(keys, "k"), list(keys), []
    known = row.shared(joins.known(gates)) if gates else ""
    if gates:
        # Grouping by the times as they are leaves one conversion for each group rather than each row.
        columns.append(f"{joins.known(gates)} as known")
        groups += joins.known_from(gates)
        # A join drops NULL keys, but a window would put them in one partition with the target rows that have none.
        where += [f"{key} is not null" for key in keys]
    if rows.restriction.condition:
        target = Joins(rows)
        anchor, visible = _anchor(target, path)
        anchors = f"select {', '.join(anchor)} from {target.sql()} where {quoting.every([visible])}"
        where.append(f"({', '.join(keys)}) in ({anchors})")
        if gates:  # what follows the last of these target rows need not be sorted
            last = Joins(rows)
            where.append(f"{joins.known(gates)} < (select max({last.as_of()}) from {last.sql()})")
    # A row that no partial takes need not be grouped.
    common = [
        each for each in partials[0].graph.conditions if all(each in other.graph.conditions for other in partials)
    ]
    where += [values.holds(each, joins.value(each.value)) for each in common]
    calls = []
    for partial in partials:
        own = (each for each in partial.graph.conditions if each not in common)
        tests = [values.holds(each, row.shared(joins.value(each.value))) for each in own]
        calls.append(partial.sql(row.shared(joins.value(partial.value)) if partial.value else "", known, tests))
    return _aggregation(columns, calls, row, where, groups)


def _paired(rows: TargetRows, path: Path, partials: Sequence[Partial]) -> str:
    joins = Joins(rows, required=path)
    row, scope = _Row(joins), rows.scope
    calls = []
    for partial in partials:
        graph, tests = partial.graph, []
        gates = partial.gates
        if _tests_hidden_null(partial, scope):
            seen = [each.value for each in graph.conditions if each.comparison is not Comparison.MISSING]
            gates = scope.event_gates(path, [ref for value in [*seen, partial.value] if value for ref in value.refs])
        for condition in graph.conditions:
            tested = joins.visible_value if condition.comparison is Comparison.MISSING else joins.value
            tests.append(values.holds(condition, row.shared(tested(condition.value))))
        known = row.shared(joins.known(gates)) if gates else ""
        if gates != scope.event_gates(path):
            tests.append(f"{known} < {row.shared(joins.as_of())}")
        if graph.window:
            tests.append(f"{known} >= {row.shared(joins.as_of())} - {quoting.number(graph.window)}")
        calls.append(partial.sql(row.shared(joins.value(partial.value)) if partial.value else "", known, tests))
    return _aggregation(aliased(joins.key(), "k"), calls, row, [joins.open(scope.gates(path))], joins.key())


def _aggregation(columns: list[str], calls: list[str], row: _Row, where: list[str], groups: list[str]) -> str:
    select = row.select(", ".join(columns + aliased(calls, "p")))
    return f"{select}\n  where {quoting.every(where)}\n  group by {', '.join(groups)}"


def _running(rows: TargetRows, scan: Scan, partials: Sequence[Partial]) -> str:
    """A window of length w is the start of one w-sized block of time plus the end of the block before it.

    Both parts are running totals, so nothing is subtracted, and minima and maxima work as well as sums.
    """
    unwindowed: dict[Hashable, int] = {}
    events: list[Partial] = []
    columns = []
    for partial in partials:
        identity = (partial.graph.conditions, partial.function, partial.value)
        if identity not in unwindowed:
            unwindowed[identity] = len(events)
            events.append(partial)
        columns.append(f"p{unwindowed[identity]}")
    passes = []
    for window in dict.fromkeys(partial.graph.window for partial in partials):
        wanted = [
            column if each.graph.window == window else None for each, column in zip(partials, columns, strict=True)
        ]
        passes += [
            _pass(rows, scan.path, partials, wanted, window, back) for back in (False, True)[: 2 if window else 1]
        ]
    preamble = f"with murena_events as ({_grouped(rows, scan.path, events, scan.gates)})\n  "
    if len(passes) == 1:
        return preamble + passes[0]
    keys = ", ".join(names("k", len(rows.scope.key)))
    merged = ", ".join(f"{partial.merge}(p{place}) as p{place}" for place, partial in enumerate(partials))
    union = "\n  union all ".join(passes)
    return f"{preamble}select {keys}, {merged} from ({union}) passes group by {keys}"


def _pass(
    rows: TargetRows,
    path: Path,
    partials: Sequence[Partial],
    wanted: list[str | None],
    window: float | None,
    back: bool,
) -> str:
    """One sort. Each target row reads the total of the events before it, or going `back`, of those after it."""
    target = Joins(rows)
    (anchor, visible), key, as_of = _anchor(target, path), target.key(), target.as_of()
    if visible:
        anchor = [f"case when {visible} then {column} end" for column in anchor]
    moment, block, event_block = as_of, "0", "0"
    if window:
        length = quoting.number(window)
        block, event_block = f"floor({as_of} / {length})", f"floor(known / {length})"
        if back:
            moment, block = f"{as_of} - {length}", f"{block} - 1"
    used = list(dict.fromkeys(filter(None, wanted)))
    probes = [*aliased(anchor, "a"), f"{block} as block", f"{moment} as moment", "true as probe", *aliased(key, "k")]
    probes += [f"null as {column}" for column in used]
    events = [*names("k", len(anchor)), event_block, "known", "false", *["null"] * len(key), *used]
    totals = [
        f"{partial.merge}({column}) over w" if column else f"null::{partial.type}"
        for partial, column in zip(partials, wanted, strict=True)
    ]
    keys = ", ".join(names("k", len(key)))
    partition = ", ".join(names("a", len(anchor)) + (["block"] if window else []))
    order = "moment desc, probe" if back else "moment, probe desc"
    return (
        f"select {keys}, {', '.join(names('p', len(totals)))} "
        f"from (select {keys}, probe, {', '.join(aliased(totals, 'p'))}"
        f"\n    from (select {', '.join(probes)} from {target.sql()} where {as_of} is not null"
        f"\n      union all select {', '.join(events)} from murena_events) merged"
        f"\n    window w as (partition by {partition} order by {order} rows unbounded preceding)) totals where probe"
    )
