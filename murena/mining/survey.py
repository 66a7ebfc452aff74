"""From the user's options to what may be read: the target, its rows, the paths, the columns and the time rule."""

import re
from dataclasses import dataclass, replace
from functools import partial

from murena.compile import probes, quoting
from murena.compile.training import Training
from murena.database import names, pushdown
from murena.database.catalog import Catalog, read_catalog
from murena.database.connection import Session
from murena.database.lineage import copies_of
from murena.errors import DataError, InputError
from murena.mining import citus, keys
from murena.mining.roles import Role, Roles
from murena.mining.timing import Timing
from murena.mining.walk import Walk
from murena.model.options import Options
from murena.model.schema import Column, Kind, Link, Path, Table
from murena.model.scope import Scope
from murena.model.wording import column_name, printable, table_name

_COPY = "it may hold or be computed from the target"
_SQL_WORDS = re.compile(r"""'[^']*'|"((?:[^"]|"")+)"|([\w$]+)""")


@dataclass(frozen=True)
class Survey:
    options: Options
    catalog: Catalog
    training: Training
    rows: int
    """Training rows."""
    roles: Roles
    walk: Walk
    hierarchy: Link | None
    """From each label to its parent."""
    notes: tuple[str, ...]

    @property
    def scope(self) -> Scope:
        return self.training.scope

    @property
    def spines(self) -> list[Path]:
        """Those of the walk that are worth searching, shortest first."""
        walk = self.walk
        own = [path for path in walk.spines if walk.is_shortcut(path[0]) and path[0].table == walk.home]
        idle = {path for path in own if not self.scope.as_of or walk.fan_out(path) <= 1}  # they are no history
        # From a related row, the way through only one of a shortcut's parents costs more and says less.
        sideways = {(path[:-1], path[-1].table) for path in walk.spines if path[1:] and walk.is_shortcut(path[-1])}
        idle |= {path for path in walk.spines if (path[:-2], path[-1].table) in sideways}
        return sorted((path for path in walk.spines if path not in idle), key=len)

    @property
    def task(self) -> str:
        return "classification" if self.training.is_class else "regression"


def survey(session: Session, options: Options) -> Survey:
    catalog = read_catalog(session)
    target = names.find_column(catalog, options.target)
    if not catalog.tables[target.table].populated or target.name in catalog.tables[target.table].unreadable:
        raise DataError(f"This role cannot read {column_name(target)}. Grant it SELECT, or refresh the view.")
    is_class = _is_class(options, target, catalog)
    keys.add_keys(session, catalog, options.key)
    given = {text: keys.given_link(session, catalog, text) for text in options.link}
    links = list(dict.fromkeys([*catalog.links, *given.values()]))
    scope = Scope(
        target, keys.target_key(session, catalog, target), filters=_filters(session, catalog, options, target)
    )
    training = Training(scope, _where(session, catalog, options, target), is_class, options.seed)
    training = replace(training, distributed_by=citus.distribution_column(catalog, scope))
    rows = session.value(probes.row_count(target.table, training.condition()))

    barred = barred_by(session, catalog, options, target)
    roles = Roles(catalog, links, barred, _overrides(catalog, options))
    _check_filters(scope, [target, *(each for each, reason in barred.items() if reason == _COPY)])
    open_links = [link for link in links if not _bar(link, barred) and keys.parent_is_unique(session, catalog, link)]
    notes = [
        f"--link {printable(text)} is not followed: {bar}."
        for text, link in given.items()
        if (bar := _bar(link, barred))
    ]
    walk = Walk(session, target.table, open_links, options.depth, partial(pushdown.obstacle, catalog))
    notes += citus.notes(scope, walk) if catalog.on_citus else []
    timing = Timing(session, training, rows, roles, walk, open_links)
    training = replace(training, scope=_timed(session, catalog, options, scope, timing))
    return Survey(
        options, catalog, training, rows, roles, walk, _hierarchy(catalog, links, options), (*notes, *timing.notes)
    )


def _is_class(options: Options, target: Column, catalog: Catalog) -> bool:
    is_class = (
        options.task == "classification" if options.task else not target.kind.is_number or bool(options.hierarchy)
    )
    if (target.kind is Kind.OTHER and not (options.task or options.hierarchy)) or target.kind.is_moment:
        kind = catalog.tables[target.table].types[target.name]
        raise InputError(f"{column_name(target)} is of type {kind}. A target is a number, a boolean, an enum or text.")
    if not is_class and target.kind in (Kind.TEXT, Kind.OTHER):
        raise InputError(
            f"{column_name(target)} is not a number, so it cannot be a regression's target. Leave out --task."
        )
    if is_class and options.loss != "squared":
        raise InputError(f"--loss is for regression, and {column_name(target)} holds classes. Leave it out.")
    if not is_class and (options.hierarchy or options.graft not in (None, "none")):
        raise InputError("--graft and --hierarchy are for classes. Add --task classification, or leave them out.")
    if options.hierarchy and options.trees > 1:
        raise InputError("--hierarchy grows one tree. Leave out --trees.")
    return is_class


def _checked(session: Session, table: Table, condition: str, flag: str) -> str:
    with session.attempt(f"Cannot use {flag} on {table_name(table)}"):
        session.rows(probes.checked(table, condition))
    return condition


def _split_filter(catalog: Catalog, text: str) -> tuple[Table, str]:
    table, *condition = names.split_outside_quotes(text, ":", 1)
    if not condition or not condition[0].strip():
        raise InputError(f'Cannot read --filter {text!r}. Write it as "TABLE: CONDITION".')
    return names.find_table(catalog, table), condition[0].strip()


def _filters(session: Session, catalog: Catalog, options: Options, target: Column) -> tuple[tuple[Table, str], ...]:
    given = [_split_filter(catalog, text) for text in options.filter]
    return tuple((table, _checked(session, table, condition, "--filter")) for table, condition in given)


def _check_filters(scope: Scope, secrets: list[Table | Column]) -> None:
    """Rows picked by their target would carry it into every count over them."""
    for table, condition in scope.filters:
        words = {(quoted.replace('""', '"') or bare).casefold() for quoted, bare in _SQL_WORDS.findall(condition)}
        for secret in secrets:
            holder = secret if isinstance(secret, Table) else secret.table
            if secret.name.casefold() in words and (holder == table or holder.name.casefold() in words):
                raise InputError(
                    f"--filter on {table_name(table)} reads {column_name(scope.target)} or a copy of it, which would "
                    "leak the target into features. To choose training rows by it, use --where."
                )


def _bar(link: Link, barred: dict[Table | Column, str]) -> str | None:
    for column in link.child + link.parent:
        if column.table in barred:
            return f"{table_name(column.table)} is skipped ({barred[column.table]})"
        if column in barred:
            return f"{column_name(column)} is skipped ({barred[column]})"
    return None


def _where(session: Session, catalog: Catalog, options: Options, target: Column) -> str | None:
    """A filter on the target table keeps its rows out of training as well as out of others' features."""
    given = (
        [_checked(session, target.table, options.where, "--where")] if options.where and options.where.strip() else []
    )
    given += [sql for table, sql in (_split_filter(catalog, text) for text in options.filter) if table == target.table]
    return " and ".join(map(quoting.user_condition, given)) or None


def barred_by(session: Session, catalog: Catalog, options: Options, target: Column) -> dict[Table | Column, str]:
    barred: dict[Table | Column, str] = {}
    allowed = {names.find_table(catalog, text) for text in options.only}
    for table, info in catalog.tables.items():
        barred |= {info.columns[name]: "this role may not read it" for name in info.unreadable}
        if not info.readable:
            barred[table] = "this role may not read it" if info.populated else "it has not been populated"
        elif allowed and table not in allowed | {target.table}:
            barred[table] = "not named by --only"
    barred |= dict.fromkeys(copies_of(session, catalog, target), _COPY)
    for text in options.exclude:
        excluded = names.find_table_or_column(catalog, text)
        if excluded in (target, target.table):
            raise InputError(f"--exclude {text} would leave out the target. Remove that option.")
        barred[excluded] = "excluded"
    barred[target] = "the target"
    return barred


def _overrides(catalog: Catalog, options: Options) -> dict[Column, Role]:
    found = {names.find_column(catalog, text): Role.CATEGORY for text in options.category}
    for column in (names.find_column(catalog, text) for text in options.number):
        if not (column.kind.is_number or column.kind is Kind.BOOLEAN) or column in found:
            raise InputError(f"--number {column_name(column)} needs a numeric column that is not also a --category.")
        found[column] = Role.NUMBER
    if dated := next((column for column in found if column.kind.is_moment), None):
        raise InputError(
            f"{column_name(dated)} is a date, and cannot be a --category. Its calendar parts are tried anyway."
        )
    return found


def _moment(catalog: Catalog, text: str, flag: str) -> Column:
    column = names.find_column(catalog, text)
    if not column.kind.is_moment:
        raise InputError(f"{flag} needs a date or a timestamp, and {column_name(column)} is neither.")
    return column


def _timed(session: Session, catalog: Catalog, options: Options, scope: Scope, timing: Timing) -> Scope:
    times: dict[Table, Column] = {}
    for column in (_moment(catalog, text, "--time") for text in options.time):
        if times.setdefault(column.table, column) != column:
            raise InputError(f"--time is given twice for {table_name(column.table)}. Keep one.")
    if options.as_of is None:
        as_of = timing.default_as_of(times)
    else:
        as_of = None if options.as_of.strip().lower() == "none" else _moment(catalog, options.as_of, "--as-of")
    if as_of is None:
        if options.label_delay:
            raise InputError("--label-delay needs to know when each row is predicted. Add --as-of TABLE.COLUMN.")
        return scope
    if as_of.table != scope.table:
        raise InputError(f"--as-of must be a column of {table_name(scope.table)}. For other tables use --time.")
    delay = None
    if options.label_delay:
        with session.attempt("Cannot read --label-delay, which is an interval such as '30 days'"):
            delay = session.value(probes.interval_seconds(options.label_delay))
        if not 0 <= delay < 1e11:
            raise InputError(f"--label-delay cannot be {options.label_delay}. Give an interval such as '30 days'.")
    return timing.scope(as_of, times, delay)


def _hierarchy(catalog: Catalog, links: list[Link], options: Options) -> Link | None:
    if not options.hierarchy:
        return None
    parent = names.find_column(catalog, options.hierarchy)
    own_key = [key for key in catalog.tables[parent.table].keys if len(key) == 1 and key != (parent,)]
    declared = [link for link in links if link.child == (parent,) and link.parent[0].table == parent.table]
    if not declared and not own_key:
        raise InputError(f"{column_name(parent)} does not refer to its own table. Declare that with --link.")
    return declared[0] if declared else Link((parent,), own_key[0])
