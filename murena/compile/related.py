"""The related rows that an aggregate reduces."""

from collections.abc import Sequence

from murena.compile import quoting, values
from murena.compile.joins import Joins, Restriction, TargetRows
from murena.model.features import Comparison, Graph, Ref
from murena.model.scope import Scope


def select_related(scope: Scope, graph: Graph, shown: Sequence[Ref], restriction: Restriction, most: int) -> str:
    """The number of rows, then the columns as text; newest first. A value that is not yet known reads as NULL."""
    joins = Joins(TargetRows(scope, restriction), required=graph.path)
    tests: list[str] = []
    tested: list[Ref] = []
    for condition in graph.conditions:
        if condition.comparison is Comparison.MISSING:
            tests.append(values.holds(condition, joins.visible_value(condition.value)))
        else:
            tests.append(values.holds(condition, joins.value(condition.value)))
            tested += condition.value.refs
    tests.append(joins.open(scope.gates(graph.path, tested)))
    order = [joins.column(ref.path, ref.column) for ref in shown[:1]]
    if events := scope.event_gates(graph.path, tested):
        order.insert(0, f"{joins.known(events)} desc")
        if graph.window:
            tests.append(f"{joins.known(events)} >= {joins.as_of()} - {quoting.number(graph.window)}")
    columns = [joins.masked(f"{joins.column(ref.path, ref.column)}::text", scope.gates((), [ref])) for ref in shown]
    return (
        f"select {', '.join(['count(*) over ()', *columns])} from {joins.sql()} "
        f"where {quoting.every(tests)} order by {', '.join(order) or 1} limit {most}"
    )
