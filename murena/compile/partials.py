"""Aggregates taken apart into partial results that can be merged, and put together again."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from murena.compile.joins import ALWAYS
from murena.model.features import Aggregate, Graph, Reduction, Value
from murena.model.scope import Gate, Scope

Function = Literal["rows", "count", "distinct", "sum", "squares", "min", "max", "latest", "first_time", "last_time"]
_MERGES = {"min": "min", "first_time": "min", "max": "max", "last_time": "max", "latest": "max"}


@dataclass(frozen=True)
class Partial:
    """One SQL aggregate over a graph's rows. Features that need the same one share it."""

    graph: Graph
    gates: tuple[Gate, ...]
    function: Function
    value: Value | None = None

    @property
    def merge(self) -> str:
        return _MERGES.get(self.function, "sum")

    @property
    def type(self) -> str:
        if self.function != "latest":
            return "float8"
        return "text" if self.value and self.value.is_category else "float8[]"

    def sql(self, value: str, known: str, conditions: list[str]) -> str:
        """The aggregate call, given SQL for a row's value and for when it became known."""
        if self.function == "latest":
            # The greatest (time, value) pair. The bytes of a positive integer sort as the integer does.
            pair = f"array[{known}, {value}]"
            if self.type == "text":
                ticks = f"(least(greatest({known}, -1e12), 1e12) * 2e6)::int8 + {2**62}"
                pair = f"""(encode(int8send({ticks}), 'hex') || {value}) collate "C" """
            call, conditions = f"max({pair})", [*conditions, f"{value} is not null"]
        else:
            if self.function in ("first_time", "last_time") and all(gate.borrowed for gate in self.gates):
                conditions = [*conditions, f"{known} > {ALWAYS}"]  # a row without its dated parent has no age
            call = {
                "rows": "count(*)",
                "distinct": f"count(distinct {value})",
                "squares": f"sum({value} * {value})",
                "first_time": f"min({known})",
                "last_time": f"max({known})",
            }.get(self.function, f"{self.function}({value})")
        return (
            f"({call} filter (where {' and '.join(conditions)}))::{self.type}" if conditions else f"{call}::{self.type}"
        )


def finish(aggregate: Aggregate, scope: Scope, column: Callable[[Partial], str], as_of: Callable[[], str]) -> str:
    """SQL for an aggregate. `column` gives the SQL of each partial that it needs, NULL where there are no rows."""
    graph = aggregate.graph
    gates = scope.event_gates(graph.path, [ref for value in aggregate.values for ref in value.refs])
    rows = Partial(graph, gates, "rows")

    def part(function: Function) -> str:
        return column(replace(rows, function=function, value=aggregate.value))

    match aggregate.reduction:
        case Reduction.EXISTS:
            return f"case when {part('rows')} > 0 then 1::float8 else 0 end"
        case Reduction.COUNT:
            return f"coalesce({part('rows')}, 0)"
        case Reduction.DISTINCT:
            return f"coalesce({part('distinct')}, 0)"
        case Reduction.SUM:
            return f"coalesce({part('sum')}, 0)"
        case Reduction.AVG:
            return f"({part('sum')} / nullif({part('count')}, 0))"
        case Reduction.MIN:
            return part("min")
        case Reduction.MAX:
            return part("max")
        case Reduction.SPREAD:
            count, squares = f"nullif({part('count')}, 0)", part("squares")
            excess = f"{squares} - {part('sum')} * {part('sum')} / {count}"
            # Equal values leave only rounding in the difference.
            return f"sqrt(case when {excess} > 1e-12::float8 * {squares} then {excess} else 0 end / {count})"
        case Reduction.LATEST:
            return f'(substr({part("latest")}, 17) collate "C")' if aggregate.is_category else f"({part('latest')})[2]"
        case Reduction.SINCE_LAST | Reduction.SINCE_FIRST:
            moment = part("last_time" if aggregate.reduction is Reduction.SINCE_LAST else "first_time")
            return f"(round(({as_of()} - {moment}) * 1000) / 86400000)"
