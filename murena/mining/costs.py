"""About how long PostgreSQL takes to compute features, in seconds on a nominal machine.

Only row counts go in, never a clock, so what the search can afford is the same everywhere.
"""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from murena.mining.walk import Walk
from murena.model.features import Aggregate, Feature, Graph, Reduction, aggregates_of
from murena.model.schema import Column, Path, anchor_of
from murena.model.scope import Scope

# For each row:
_JOIN, _SORT, _READ, _ADD, _RUN = 0.35e-6, 1.2e-6, 0.06e-6, 0.03e-6, 0.07e-6
_EFFORT = {Reduction.AVG: 2, Reduction.SPREAD: 3, Reduction.LATEST: 6, Reduction.DISTINCT: 15}
_SEND, _JUDGE = 0.15e-6, 0.5e-6
_WORTH_SHARING = 0.1
_PAIRED_UP_TO = 3  # times the related rows


class Costs:
    """For a given number of target rows. Scans, joins and sorts are shared, so each is paid for once."""

    def __init__(
        self, scope: Scope, walk: Walk, rows: int, family: tuple[Column, ...] = (), judging: float = 0.0
    ) -> None:
        """`family` is the foreign key whose parents' rows are taken all or none. `judging` is the driver's time."""
        self.scope, self._walk, self._rows, self._family, self._judging = scope, walk, rows, family, judging
        self._parts: dict[Aggregate, dict[Hashable, float]] = {}

    def for_screening(self) -> "Costs":
        """For a few rows, a join can beat running windows."""
        walk, hubs = self._walk, self.scope.hubs
        hubs = frozenset(path for path in hubs if self._rows * walk.fan_out(path) > _PAIRED_UP_TO * self._scanned(path))
        return Costs(replace(self.scope, hubs=hubs), walk, self._rows, self._family, _JUDGE)

    def parts(self, feature: Feature) -> dict[Hashable, float]:
        """The pieces of work that a feature needs, by a name that is the same for features that share them."""
        return {name: cost for each in aggregates_of(feature) for name, cost in self._parts_of(each).items()}

    def of(self, features: Iterable[Feature]) -> float:
        return sum({name: cost for feature in features for name, cost in self.parts(feature).items()}.values())

    def halves(self, features: Sequence[Feature]) -> list[list[Feature]]:
        """Two lists of about equal cost that share as few scans as they can, or one if there is little to do."""
        ordered = sorted(features, key=lambda feature: [each.graph.path for each in aggregates_of(feature)])
        if self.of(ordered) < _WORTH_SHARING:
            return [ordered]
        rising, falling = (np.cumsum(self._prices(each)) for each in (ordered, ordered[::-1]))
        middle = 1 + int(np.argmin(np.maximum(rising, np.append(falling[-2::-1], 0.0))))
        return [part for part in (ordered[:middle], ordered[middle:]) if part]

    def _scanned(self, path: Path) -> float:
        walk = self._walk
        return walk.scanned(path) * (min(self._rows / walk.size(walk.home), 1) if path[0].start == self._family else 1)

    def _prices(self, features: Sequence[Feature]) -> list[float]:
        budget = Budget(self, 0.0)
        return [budget.pay(feature) + (_SEND - self._judging) * self._rows for feature in features]

    def _parts_of(self, aggregate: Aggregate) -> dict[Hashable, float]:
        if aggregate not in self._parts:
            graph, walk = aggregate.graph, self._walk
            path, refs = graph.path, [ref for value in aggregate.values for ref in value.refs]
            gates = self.scope.event_gates(path, refs)
            is_running = bool(gates) and path in self.scope.hubs
            pairs = self._rows * walk.fan_out(path)
            rows = pairs if gates and not is_running else min(pairs, self._scanned(path))
            scan = (path, gates if is_running else bool(gates))
            effort = _EFFORT.get(aggregate.reduction, 1) + len(graph.conditions) + bool(graph.window)
            parts: dict[Hashable, float] = {scan: _JOIN * rows * 2 + _READ * walk.size(path[-1].table)}
            parts |= {(scan, ref.path): _JOIN * rows for ref in refs if len(ref.path) > len(path)}
            parts[aggregate] = _ADD * effort * (rows / 2 if gates and not is_running else rows)
            parts[aggregate] += self._judging * self._rows
            if is_running:
                events = self._rows + min(rows, walk.size(path[len(anchor_of(path))].table))
                passes = 2 if graph.window else 1
                parts[scan, graph.window, "sorts"] = _SORT * events * passes
                parts[aggregate] += _RUN * effort * events * passes
            self._parts[aggregate] = parts
        return self._parts[aggregate]

    def of_path(self, path: Path) -> float:
        """The least that any feature along it costs."""
        return self.of([Aggregate(Graph(path), Reduction.COUNT)])


class Budget:
    def __init__(self, costs: Costs, seconds: float) -> None:
        self._costs, self._left = costs, seconds
        self._paid: set[Hashable] = set()

    def price(self, feature: Feature) -> float:
        return sum(cost for name, cost in self._costs.parts(feature).items() if name not in self._paid)

    def pay(self, feature: Feature) -> float:
        self._left -= (price := self.price(feature))
        self._paid.update(self._costs.parts(feature))
        return price

    def admits(self, feature: Feature) -> bool:
        """Pays for the feature if it can."""
        if is_affordable := self.price(feature) <= self._left:
            self.pay(feature)
        return is_affordable
