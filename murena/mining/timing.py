"""The time rule: each target row's as-of time, and when the rows of each other table became known."""

import re
from collections.abc import Callable
from dataclasses import replace

from murena.compile import probes
from murena.compile.joins import Restriction
from murena.compile.training import Training
from murena.database.connection import Session
from murena.errors import InputError
from murena.mining.roles import Role, Roles
from murena.mining.walk import Walk
from murena.model.features import Ref
from murena.model.schema import Arc, Column, Link, Path, Table, anchor_of
from murena.model.scope import Scope
from murena.model.wording import column_name, table_name

_STRAY = 0.05  # of the related rows
_DIFFERS = 0.002
_NEAR = 2  # arcs; one table further off must not block every target, so it gets the time that shows least
_PAIRS = 20_000
_SHORT_HISTORY = 30  # rows for each target row, up to which a join beats a sort
# Bookkeeping dates move when a row is edited, and nothing is predicted at birth.
_EDITED = re.compile(r"(?i)updat|modif|(?<!cr)(?<!exp)edited|(?<!ex)changed(?!ate)")
# A deadline is set ahead of time, so it is a row's time only if the row has no other.
_DEADLINE = re.compile(r"(?i:(^|[\W_])due(date|[\W_]|$)|expir|deadline|required|until|valid_?to)|(^|[a-z])Due")
_OVERWRITTEN = "it moves with each edit, so it could tell of the future"
_BORN = re.compile(r"(?i)birth|(^|_)dob$|(^|_)born")


class AmbiguousTimeError(InputError):
    """Several columns could be the time, and the choice changes what a row sees."""


class Timing:
    def __init__(
        self, session: Session, training: Training, rows: int, roles: Roles, walk: Walk, links: list[Link]
    ) -> None:
        self._session, self._training, self._rows, self._roles, self._walk = session, training, rows, roles, walk
        self._links = links
        self._nearest: dict[Table, Path] = {}
        for path in walk.spines:
            self._nearest.setdefault(path[-1].table, path)
        self.notes: list[str] = []

    def default_as_of(self, given_times: dict[Table, Column]) -> Column | None:
        """A date of the target row that related rows come before, if there is one."""
        home = self._walk.home
        dates = [each for each in self._moments(home) if not (_EDITED.search(each.name) or _BORN.search(each.name))]
        dates = [each for each in dates if not _DEADLINE.search(each.name)] or dates
        dates = [given_times[home]] if home in given_times else dates
        if not self._rows:  # nothing to decide from, and nothing to mine
            return None
        dated = self._dated_paths(given_times)
        cuts = self._complete([date for date in dates if self._has_history(date, dated)])
        if len(cuts) > 1:
            raise AmbiguousTimeError(
                f"Related rows come before each of {_listed(cuts)}, so it matters when a row is predicted. "
                f"Choose with --as-of {column_name(cuts[0])}, or use every related row with --as-of none."
            )
        if cuts and (lacking := self._session.value(probes.missing_share(self._training, cuts[0]))) > _STRAY:
            raise AmbiguousTimeError(
                f"Related rows come before {column_name(cuts[0])}, but {lacking:.0%} of the rows lack it and would see "
                f"none. Accept that with --as-of {column_name(cuts[0])}, or use every related row with --as-of none."
            )
        if cuts:
            self.notes.append(
                f"Time: related rows come before {column_name(cuts[0])}, so each row sees only those (--as-of none "
                "shows it all)."
            )
        elif dated:
            why = f"related rows follow {_listed(dates)}" if dates else "no column says when a row is predicted"
            self.notes.append(
                f"Time: {why}, so this is a snapshot and every related row counts (--as-of sets a cut-off)."
            )
        return cuts[0] if cuts else None

    def scope(self, as_of: Column, given_times: dict[Table, Column], label_delay: float | None) -> Scope:
        walk = self._walk
        times: dict[Table, Column | None] = {as_of.table: as_of, **given_times}

        def time_of(table: Table) -> list[Column]:
            if table not in times:
                times[table] = self._time_of(table, as_of)
            return list(filter(None, [times[table]]))

        reached = dict.fromkeys(walk.table_at(end) for start in [(), *walk.spines] for end in walk.lookups(start))
        undated = [table for table in reached if not time_of(table)]
        borrowed = tuple(ref for table in undated for ref in self._dated_parents((), table, time_of))
        found = tuple(filter(None, times.values()))
        if guessed := [time for time in found if time != as_of and time.table not in given_times]:
            self.notes.append(f"Time: rows are known from {_listed(guessed)} (see --time).")
        scope = replace(
            self._training.scope, as_of=as_of, times=found, borrowed_times=borrowed, label_delay=label_delay
        )
        # At the as-of time a row had some earlier edit date, so one that has not passed yet tells of an edit to come.
        edits = [each for table in reached for each in self._moments(table) if _EDITED.search(each.name)]
        self._roles.barred |= {each: _OVERWRITTEN for each in edits if each not in found}
        if timeless := [table for table, path in self._nearest.items() if not scope.is_dated(path)]:
            self.notes.append(f"Time: {', '.join(map(table_name, timeless))}: timeless, so every row counts.")
        if self._training.distributed_by:  # Citus would gather the rows of a running window on the coordinator
            return scope
        shared = [path for path in walk.spines if anchor_of(path) or walk.is_shortcut(path[0])]
        return replace(scope, hubs=frozenset(path for path in shared if walk.fan_out(path) > _SHORT_HISTORY))

    def _has_history(self, date: Column, dated: dict[Path, list[Ref]]) -> bool:
        """Where no dated row is related, the other target rows of a shared parent decide: they fall on both sides."""
        has_rows = False
        for path, moments in dated.items():
            shares = [share for share in self._earlier(path, moments, date) if share is not None]
            if any(share > _STRAY for share in shares):
                return True
            has_rows |= bool(shares)
        return not has_rows and self._walk.home in self._nearest

    def _dated_paths(self, given_times: dict[Table, Column]) -> dict[Path, list[Ref]]:
        """The nearest path to each other table, with its rows' likely times. Failing those, with their parents'."""
        home = self._walk.home

        def times(table: Table) -> list[Column]:
            moments = [given_times[table]] if table in given_times else self._likely_times(table)
            return [each for each in moments if not _BORN.search(each.name)]

        # A table that only a shortcut reaches is too far off to decide what the task is.
        paths = [
            path for table, path in self._nearest.items() if table != home and self._walk.length(path) == len(path)
        ]
        dated = {path: [Ref(path, each) for each in times(path[-1].table)] for path in paths}
        if not any(dated.values()):
            for path in paths:
                parents = self._dated_parents((), path[-1].table, times)
                dated[path] = [
                    Ref(path + ref.path, ref.column)
                    for ref in parents
                    if not (ref.path[0].undoes(path[-1]) or _EDITED.search(ref.column.name))
                ]
        return {path: moments for path, moments in dated.items() if moments}

    def _moments(self, table: Table) -> list[Column]:
        return [column for column, role in self._roles.of(table).items() if role is Role.MOMENT]

    def _likely_times(self, table: Table) -> list[Column]:
        moments = self._moments(table)
        for unlikely in (_EDITED, _BORN, _DEADLINE):
            moments = [each for each in moments if not unlikely.search(each.name)] or moments
        return moments

    def _complete(self, columns: list[Column]) -> list[Column]:
        """A date that some rows lack is a later event, not the row's own time."""
        if len(columns) < 2:
            return columns
        return [each for each in columns if not self._session.value(probes.has_nulls([each]))] or columns

    def _time_of(self, table: Table, as_of: Column) -> Column | None:
        moments, path = self._likely_times(table), self._nearest.get(table)
        if path is None:
            # A row that is only looked up exists from its first date; its later ones are hidden until they pass.
            moments = [each for each in moments if not _EDITED.search(each.name)]
            moments = [each for each in moments if not self._session.value(probes.has_nulls([each]))]
            if len(moments) > 1:
                firsts = self._session.row(probes.mean_moments(moments))
                moments = [min(zip(moments, firsts, strict=True), key=lambda pair: pair[1] or 0.0)[0]]
            return moments[0] if moments else None
        moments = self._complete(moments)
        if len(moments) > 1:
            shares = [share or 0.0 for share in self._earlier(path, [Ref(path, each) for each in moments], as_of)]
            if max(shares) - min(shares) > _DIFFERS and self._walk.length(path) <= _NEAR:
                raise AmbiguousTimeError(
                    f"Rows of {table_name(table)} could be known from {_listed(moments, 'or')}, and it changes what "
                    f"a row sees. Choose with --time {column_name(moments[shares.index(max(shares))])} or another."
                )
            return moments[shares.index(min(shares))]
        return moments[0] if moments else None

    def _parents(self, table: Table) -> list[Arc]:
        return [Arc(link, down=False) for link in self._links if link.child[0].table == table]

    def _dated_parents(self, path: Path, table: Table, times: Callable[[Table], list[Column]]) -> list[Ref]:
        """A row cannot be older than its parents, up to three arcs above it."""
        found = []
        for arc in self._parents(table):
            if moments := times(arc.table):
                found += [Ref((*path, arc), each) for each in moments]
            elif len(path) < 2 and arc.table != table:
                found += self._dated_parents((*path, arc), arc.table, times)
        return [ref for ref in found if not _BORN.search(ref.column.name)]

    def _earlier(self, path: Path, moments: list[Ref], cut: Column) -> tuple[float | None, ...]:
        wanted = max(_PAIRS / max(self._walk.fan_out(path), 1.0), 30.0)
        rows: Restriction = self._training.rows(min(wanted, 2000) / max(self._rows, 1), at_most=4000)
        return self._session.row(probes.earlier_shares(self._training.scope, rows, path, moments, cut))


def _listed(columns: list[Column], word: str = "and") -> str:
    *first, last = map(column_name, columns)
    return f"{', '.join(first)} {word} {last}" if first else last
