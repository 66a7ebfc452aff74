"""The foreign-key paths that the search may take, and about how many rows lie along each."""

from collections import Counter, defaultdict
from collections.abc import Callable
from functools import cached_property
from itertools import combinations, islice, product

from murena.compile import probes
from murena.database.connection import Session
from murena.model.schema import Arc, Column, Link, Path, Table, anchor_of

_WAYS = 3  # paths kept to one table, shortest first, so that their number grows only with the schema
_CHEAP_ROWS = 200_000
_SHORTCUTS, _PROBED = 4, 12  # of each kind; and of those from related rows, how many may cost a scan
_ABOUT_ONE = 1.5


class Walk:
    def __init__(
        self, session: Session, home: Table, links: list[Link], depth: int, obstacle: Callable[[Path], str | None]
    ) -> None:
        """`obstacle` gives the reason why a path's last arc may not be taken, if there is one."""
        self._session, self.home, self.depth, self.obstacle = session, home, depth, obstacle
        self._arcs: defaultdict[Table, list[Arc]] = defaultdict(list)
        for link in links:
            self._arcs[link.child[0].table].append(Arc(link, down=False))
            self._arcs[link.parent[0].table].append(Arc(link, down=True))
        self._sizes: dict[Table, int] = {}
        self._groups: dict[frozenset[Column], tuple[int, float]] = {}
        self._fan_outs: dict[Path, float] = {(): 1.0}
        self.skipped: dict[Path, str] = {}

    def table_at(self, path: Path) -> Table:
        return path[-1].table if path else self.home

    def lookups(self, path: Path) -> list[Path]:
        """The path itself, and its extensions that reach at most one more row."""
        found, ways = [path], Counter[Table]()
        passed = {self.table_at(path[:length]) for length in range(len(path))}
        for known in found:
            for arc in self._onward(known):
                goes_round = arc.table in passed and len(known) > len(path)
                if not arc.to_many and not goes_round and ways[arc.table] < _WAYS - (arc.table == self.table_at(path)):
                    ways[arc.table] += 1
                    found.append((*known, arc))
        return found

    @cached_property
    def spines(self) -> list[Path]:
        """The paths that end in a to-many arc, shortest first, and then the shortcuts."""
        found: list[Path] = []
        ways = Counter[Table]()
        frontier: list[Path] = [()]
        while frontier:
            longer = [path for start in frontier for path in self._next_spines(start)]
            frontier = []
            for path in sorted(longer, key=len):
                table = path[-1].table
                if ways[table] >= _WAYS and any(len(other) < len(path) for other in found if other[-1].table == table):
                    continue
                if ways[table] >= 2 * _WAYS:
                    continue
                if self._multiplies(path):
                    self.skipped[path] = "it would repeat each row too often"
                    continue
                ways[table] += 1
                found.append(path)
                frontier.append(path)
        found.sort(key=len)
        return found + self._shortcuts_beside(found)

    def is_shortcut(self, arc: Arc) -> bool:
        return arc not in self._arcs[arc.start[0].table]

    def length(self, path: Path) -> int:
        """In foreign keys. A shortcut stands for two: up to a parent, and down again."""
        return len(path) + sum(map(self.is_shortcut, path))

    def _shortcuts_beside(self, spines: list[Path]) -> list[Path]:
        """From the target row to other tables, to its own, and from related rows where that multiplies none."""
        direct = self._shortcuts(())
        to_others, to_own = ([path for path in direct if (path[0].table == self.home) == own] for own in (False, True))
        sideways = (
            path
            for start in spines
            if len(start) == len(anchor_of(start)) + 1 and start[-1].table != self.home
            for path in self._shortcuts(start)
            if path[-1].table not in {self.home, *(arc.table for arc in start)}
        )
        narrow = (path for path in islice(sideways, _PROBED) if self.grouping(path[-1].link)[1] <= _ABOUT_ONE)
        return [path for kind in (to_others, to_own, narrow) for path in islice(kind, _SHORTCUTS)]

    def _shortcuts(self, start: Path) -> list[Path]:
        """Straight on to the rows that share two parents with this one, those with the most pairs of parents first."""
        if self.length(start) + 2 > self.depth:
            return []
        ups = {arc: self._siblings(arc) for arc in self._onward(start) if not arc.down and not arc.link.unique}
        declared = [{*zip(arc.start, arc.end, strict=True)} for arc in self._arcs[self.table_at(start)]]
        pairs: dict[Path, int] = {}
        for first, second in combinations(ups, 2):
            for table, ones in ups[first].items():
                for one, other in product(ones, ups[second].get(table, [])):
                    arc = _matching(first.start + second.start, one + other)
                    if arc and {*zip(arc.start, arc.end, strict=True)} not in declared:
                        pairs[*start, arc] = self.size(first.table) * self.size(second.table)
        return [path for path in sorted(pairs, key=lambda path: -pairs[path]) if not self.obstacle(path)]

    def _siblings(self, up: Arc) -> dict[Table, list[tuple[Column, ...]]]:
        """By table, the foreign keys that refer to the same columns as this one."""
        found = defaultdict(list)
        for arc in self._arcs[up.table]:
            if arc.to_many and arc.start == up.end:
                found[arc.table].append(arc.end)
        return found

    def size(self, table: Table) -> int:
        if table not in self._sizes:
            self._sizes[table] = self._session.value(probes.row_count(table))
        return self._sizes[table]

    def fan_out(self, path: Path) -> float:
        """Rows at the path's end for one target row."""
        if path not in self._fan_outs:
            self._fan_outs[path] = self.fan_out(path[:-1]) * self._branching(path)
        return self._fan_outs[path]

    def _branching(self, path: Path) -> float:
        arc, before = path[-1], path[:-1]
        if not arc.to_many:
            return 1.0
        if self.is_shortcut(arc) or (before and not before[-1].down):
            return self.grouping(arc.link)[1]  # arriving from below favours the parents with many children
        return self.size(arc.table) / max(self.size(self.table_at(before)), 1)

    def scanned(self, path: Path) -> float:
        """Rows at the path's end when each anchor is visited once."""
        first = len(anchor_of(path)) + 1
        return self.size(path[first - 1].table) * self.fan_out(path) / max(self.fan_out(path[:first]), 1e-9)

    def _onward(self, path: Path) -> list[Arc]:
        """Going back is of use only from a parent of the target row, to its other children."""
        if self.length(path) >= self.depth:
            return []
        arcs = self._arcs[self.table_at(path)]
        arcs = [arc for arc in arcs if not (path and arc.undoes(path[-1])) or (arc.to_many and anchor_of(path) == path)]
        if path and self.is_shortcut(path[-1]):  # the shared parents' values are on offer already
            arcs = [arc for arc in arcs if not set(arc.start) <= set(path[-1].end)]
        blocked = {(*path, arc): reason for arc in arcs if (reason := self.obstacle((*path, arc)))}
        self.skipped |= blocked
        return [arc for arc in arcs if (*path, arc) not in blocked]

    def _next_spines(self, start: Path) -> list[Path]:
        paths = [path for path in self.lookups(start) if not self._comes_back(start, path)]
        return [(*path, arc) for path in paths for arc in self._onward(path) if arc.to_many]

    def _comes_back(self, start: Path, path: Path) -> bool:
        """Whether a lookup likely finds a row that `start` passed. With two links to one table, it does not."""
        passed = {self.table_at(start[:length]) for length in range(len(start))}
        return any(
            arc.table in passed and sum(other.table == arc.table for other in self._arcs[arc.start[0].table]) < 2
            for arc in path[len(start) :]
        )

    def _multiplies(self, path: Path) -> bool:
        turns = any(
            arc.to_many and not path[place].down for place, arc in enumerate(path[1:]) if place > len(anchor_of(path))
        )
        return turns and self.scanned(path) > max(_CHEAP_ROWS, 4 * self.size(path[-1].table))

    def grouping(self, link: Link) -> tuple[int, float]:
        """How many parents have children, and how many children the parent of a random child has."""
        if (columns := frozenset(link.child)) not in self._groups:
            groups, size = self._session.row(probes.group_sizes(link.child))
            self._groups[columns] = groups, size
        return self._groups[columns]

    def anchors(self, path: Path) -> int:
        """How many different sets of related rows a path that starts at a parent can give."""
        return self.grouping(path[len(anchor_of(path))].link)[0]


def _matching(near: tuple[Column, ...], far: tuple[Column, ...]) -> Arc | None:
    """The arc on which these columns are equal, if they pair off. Two keys may share one, such as a tenant's."""
    pairs = dict.fromkeys(zip(near, far, strict=True))
    near, far = zip(*pairs, strict=True)
    return Arc(Link(far, near), down=True) if 1 < len(pairs) == len({*near}) == len({*far}) else None
