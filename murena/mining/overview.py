"""What `mine` would use, and what it would skip and why."""

import shlex
import textwrap
from collections import defaultdict
from dataclasses import dataclass, replace

from murena.database import names
from murena.database.catalog import read_catalog
from murena.database.connection import Session
from murena.errors import DataError
from murena.mining.keys import NoKeyError
from murena.mining.links import Columns, Guesses
from murena.mining.roles import Role
from murena.mining.survey import Survey, barred_by, survey
from murena.mining.timing import AmbiguousTimeError
from murena.model.features import Aggregate, Graph, Reduction
from murena.model.options import Options
from murena.model.schema import Path, Table, anchor_of
from murena.model.wording import Wording, column_name, counted, duration, name, rounded, table_name

_WIDTH = 100
_HEADINGS = {Role.NUMBER: "numbers", Role.CATEGORY: "categories", Role.MOMENT: "dates"}


@dataclass(frozen=True)
class TableUse:
    name: str
    rows: int
    time: str | None
    """The column that says when a row became known."""
    columns: dict[str, str]
    """The role of each column that may be a predictor."""
    skipped: dict[str, str]
    """The other columns, each with the reason."""


@dataclass(frozen=True)
class PathUse:
    path: str
    rows: float | None
    """About how many one target row has; None for a lookup of at most one."""


@dataclass(frozen=True)
class Overview:
    target: str
    task: str
    rows: int
    key: list[str]
    as_of: str | None
    time: list[str]
    """The time rule, in sentences."""
    tables: list[TableUse]
    paths: list[PathUse]
    skipped: dict[str, str]
    """Tables and paths, each with the reason."""
    proposals: list[str]
    """Options for keys and links that the database does not declare, quoted for a shell."""

    def text(self) -> str:
        tables = []
        for table in self.tables:
            tables.append(
                f"{table.name}, {counted(table.rows, 'row')}" + f", known from {table.time}" * bool(table.time)
            )
            tables += _grouped({column: _HEADINGS[Role(role)] for column, role in table.columns.items()}, "  ")
            tables += _grouped({column: f"skipped ({reason})" for column, reason in table.skipped.items()}, "  ")
        paths = [
            f"{each.path}  ({'one row' if each.rows is None else f'about {rounded(each.rows, 2)} rows'})"
            for each in self.paths
        ]
        sections = {
            "Tables": tables,
            "Paths": paths or ["None: no foreign key leads to or from the target table."],
            "Time": [line for sentence in self.time for line in _wrapped(sentence, "")],
            "Skipped": _grouped(self.skipped, ""),
            "Not declared, but names and values suggest these options": self.proposals,
        }
        title = f"{self.target}: {self.task} on {counted(self.rows, 'training row')}, keyed by {', '.join(self.key)}"
        shown = ("\n  ".join([heading, *lines]) for heading, lines in sections.items() if lines)
        return "\n\n".join([title, *shown])


def overview(session: Session, options: Options) -> Overview:
    """Where `mine` would refuse for want of a key or of a choice of time, this goes on and says what to add."""
    found, time = None, []
    proposals: list[str] = []
    while found is None:
        try:
            found = survey(session, options)
        except NoKeyError:
            if proposals:
                raise
            key = _guess_key(session, options)
            options = replace(options, key=(*options.key, _typed(key)))
            proposals.append(f"--key {shlex.quote(_typed(key))}")
        except AmbiguousTimeError as error:
            options, time = replace(options, as_of="none", label_delay=None), [f"Undecided. {error}"]
    scope, walk = found.scope, found.walk
    guesses = Guesses(session, found.catalog, found.roles.barred)
    for link in guesses.links(scope.table, found.roles.links, options.depth):
        proposals.append(f"--link {shlex.quote(f'{_typed(link.child)}={_typed(link.parent)}')}")
    paths = [path for start in [(), *walk.spines] for path in walk.lookups(start)]
    tables = list(dict.fromkeys(map(walk.table_at, paths)))
    words = Wording(scope, [Aggregate(Graph(path), Reduction.COUNT) for path in [*paths, *walk.skipped]])
    skipped = {
        table_name(table): found.roles.barred.get(table, f"no usable path within --depth {options.depth}")
        for table in found.catalog.tables
        if table not in tables
    }
    return Overview(
        column_name(scope.target),
        found.task,
        found.rows,
        [name(column.name) for column in scope.key],
        column_name(scope.as_of) if scope.as_of else None,
        time or _time_rule(found),
        [_table_use(found, table) for table in tables],
        [PathUse(words.path(path), _rows_along(found, path)) for path in [*walk.lookups(())[1:], *found.spines]],
        skipped | {words.path(path): reason for path, reason in walk.skipped.items()},
        proposals,
    )


def _guess_key(session: Session, options: Options) -> Columns:
    catalog = read_catalog(session)
    target = names.find_column(catalog, options.target)
    if key := Guesses(session, catalog, barred_by(session, catalog, options, target)).key(target.table):
        return key
    raise DataError(
        f"{table_name(target.table)} has no key, and its likeliest columns repeat or are NULL. "
        f"Name columns that are unique together with --key {table_name(target.table)}.FIRST,SECOND."
    )


def _table_use(found: Survey, table: Table) -> TableUse:
    verdicts = {name(each.name): found.roles.verdict(each) for each in found.catalog.tables[table].columns.values()}
    time = found.scope.time_of(table)
    return TableUse(
        table_name(table),
        found.walk.size(table),
        name(time.name) if time else None,
        {column: verdict.value for column, verdict in verdicts.items() if isinstance(verdict, Role)},
        {column: verdict for column, verdict in verdicts.items() if not isinstance(verdict, Role)},
    )


def _rows_along(found: Survey, path: Path) -> float | None:
    return None if anchor_of(path) == path else found.walk.fan_out(path)


def _time_rule(found: Survey) -> list[str]:
    scope = found.scope
    notes = [note.removeprefix("Time: ") for note in found.notes if note.startswith("Time: ")]
    notes = [note[0].upper() + note[1:] if note.startswith(("rows ", "related ", "no ")) else note for note in notes]
    if scope.as_of is None:
        return notes or ["No as-of time: every related row counts."]
    others = "No row sees another row's target."
    if scope.label_delay is not None:
        others = f"Another row's target counts from {duration(scope.label_delay)} after that row's as-of time."
    return [f"Each row is predicted at {column_name(scope.as_of)}, from the rows known by then.", *notes, others]


def _typed(columns: Columns) -> str:
    parts = [f'"{each}"' if "," in each and each[0] != '"' else each for each in (name(c.name) for c in columns)]
    return f"{table_name(columns[0].table)}.{','.join(parts)}"


def _grouped(headings: dict[str, str], indent: str) -> list[str]:
    groups = defaultdict(list)
    for item, heading in headings.items():
        groups[heading].append(item)
    return [line for heading, items in groups.items() for line in _wrapped(f"{heading}: {', '.join(items)}", indent)]


def _wrapped(text: str, indent: str) -> list[str]:
    return textwrap.wrap(
        text, _WIDTH, initial_indent=indent, subsequent_indent=indent + "  ", break_long_words=False,
        break_on_hyphens=False,
    )  # fmt: skip
