"""What is predicted, and what each target row may see."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from murena.model.features import Feature, Ref, paths_of, refs_of
from murena.model.hashing import hashed_once
from murena.model.schema import Column, Path, Table, anchor_of

DAY = 86400.0
# Below PostgreSQL's microsecond, so that "earlier than" with this taken off means "not later than".
_INSTANT = 5e-7

BLOCKS = 120
"""Target rows are dealt into this many blocks, of which the folds are made."""

Reads = dict[Path, set[Column]]


@hashed_once
@dataclass(frozen=True)
class Gate:
    """Something is visible to a target row only if `ref` plus `shift` seconds is earlier than its as-of time.

    A NULL moment hides it. A row that borrows a parent's time does so along the last `borrowed` arcs of the path;
    if a foreign key on them is NULL, there is no such parent and the gate is open.
    """

    ref: Ref
    shift: float
    borrowed: int = 0


@dataclass(frozen=True)
class Scope:
    target: Column
    key: tuple[Column, ...]
    as_of: Column | None = None
    times: tuple[Column, ...] = ()
    """For each dated table, when its rows became known."""
    borrowed_times: tuple[Ref, ...] = ()
    """For undated tables, the times of their dated parents. Each path starts at the undated table."""
    label_delay: float | None = None
    filters: tuple[tuple[Table, str], ...] = ()
    """The user's SQL conditions on related tables."""
    hubs: frozenset[Path] = frozenset()
    """Paths with so much history per target row that they are scanned with running windows. Values do not change."""

    @property
    def table(self) -> Table:
        return self.target.table

    def time_of(self, table: Table) -> Column | None:
        return self._times.get(table)

    def gates(self, path: Path, refs: Iterable[Ref] = ()) -> tuple[Gate, ...]:
        """What hides the rows along a path, and the values of `refs` with the rows that lead to them."""
        if (asked := (path, tuple(refs))) not in self._gates:
            found = self._row_gates(path)
            for ref in asked[1]:
                found += self._row_gates(ref.path) + self._value_gates(ref)
            self._gates[asked] = tuple(dict.fromkeys(found))
        return self._gates[asked]

    def event_gates(self, path: Path, refs: Iterable[Ref] = ()) -> tuple[Gate, ...]:
        """The gates past the path's anchor. The last of them to open is when a related row became known."""
        settled = self.gates(anchor_of(path))
        return tuple(gate for gate in self.gates(path, refs) if gate not in settled)

    def is_dated(self, path: Path) -> bool:
        """Whether the rows at the end of the path happen at some time, so that windows make sense."""
        return bool(self.event_gates(path))

    def reads(self, features: Iterable[Feature]) -> Reads:
        """The columns that some features need, at each path and at every path on the way there."""
        found: Reads = {(): {*self.key, *filter(None, [self.as_of])}}
        for feature in features:
            refs, paths = list(refs_of(feature)), paths_of(feature)
            refs += [gate.ref for path in paths for gate in self.gates(path, refs)]
            for path in (*paths, *(ref.path for ref in refs)):
                for length, arc in enumerate(path):
                    found[path[:length]].update(arc.start)
                    found.setdefault(path[: length + 1], set()).update(arc.end)
            for ref in refs:
                found[ref.path].add(ref.column)
        return found

    @cached_property
    def _gates(self) -> dict[tuple[Path, tuple[Ref, ...]], tuple[Gate, ...]]:
        """The search asks thousands of times about the same few."""
        return {}

    @cached_property
    def _times(self) -> dict[Table, Column]:
        return {column.table: column for column in reversed(self.times)}

    def _row_gates(self, path: Path) -> list[Gate]:
        found = []
        for length, arc in enumerate(path, 1):
            if time := self.time_of(arc.table):
                found.append(self._gate(Ref(path[:length], time), strict=arc.down))
            elif arc.down:
                found += [
                    self._gate(Ref(path[:length] + ref.path, ref.column), strict=True, borrowed=len(ref.path))
                    for ref in self.borrowed_times
                    if ref.path[0].start[0].table == arc.table and not ref.path[0].undoes(arc)
                ]
        return found

    def _value_gates(self, ref: Ref) -> list[Gate]:
        if self.as_of is None:
            return []
        if ref.column == self.target and self.label_delay:
            return [Gate(Ref(ref.path, self.as_of), self.label_delay - _INSTANT)]
        if ref.column == self.target:
            return [Gate(Ref(ref.path, self.as_of), 0.0)]
        if ref.column.kind.is_moment and ref.column not in (self.times if ref.path else (self.as_of,)):
            return [self._gate(ref, strict=any(arc.down for arc in ref.path))]
        return []

    def _gate(self, ref: Ref, *, strict: bool, borrowed: int = 0) -> Gate:
        if self.as_of and ref.column.kind == "date" and self.as_of.kind != "date":
            return Gate(ref, DAY - _INSTANT, borrowed)  # it may have happened at the very end of that day
        return Gate(ref, 0.0 if strict else -_INSTANT, borrowed)
