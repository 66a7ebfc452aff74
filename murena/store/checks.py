"""Whether a model that was mined elsewhere, or earlier, fits the tables as they are; and the indexes that it wants."""

from collections.abc import Iterator

from murena.compile import probes, quoting
from murena.database import pushdown
from murena.database.catalog import Catalog
from murena.database.connection import Session
from murena.errors import DataError
from murena.model import wording
from murena.model.features import paths_of, refs_of
from murena.model.model import Model
from murena.model.schema import Arc, Column, Path

_FEW_PAGES = 16  # scanning so small a table is as quick as an index
_LEADING_COLUMNS = f"""
    select c.oid, array(select attname::text from pg_index
        join pg_attribute on attrelid = indrelid and attnum = indkey[0]
        where indrelid = c.oid and indisvalid and indpred is null)
    from pg_class c where c.oid = any({{}})
        and (relkind = 'p' or pg_relation_size(c.oid) > {_FEW_PAGES} * current_setting('block_size')::int)"""


def check_fit(session: Session, model: Model, catalog: Catalog) -> None:
    for column in sorted(model.columns()):
        info, words = catalog.tables.get(column.table), wording.column_name(column)
        if info is None or column.name not in info.columns:
            raise DataError(f"The model reads {words}, which this database does not have. Mine a new one here.")
        if column.name in info.unreadable:
            raise DataError(f"The model reads {words}, which this role may not. Ask for SELECT on it.")
        if (kind := info.columns[column.name].kind) != column.kind:
            raise DataError(f"The model reads {words} as {column.kind}, but here it is {kind}. Mine a new one.")
    for path in _paths(model):
        for length in range(1, len(path) + 1):
            if reason := pushdown.obstacle(catalog, path[:length]):
                raise DataError(f"The model follows a path that is closed here: {reason}. Mine a new one here.")
    for columns in dict.fromkeys([model.scope.key, *(arc.end for arc in _arcs(model) if not arc.to_many)]):
        info = catalog.tables[columns[0].table]
        if (info.inherited or not info.is_unique(columns)) and session.value(probes.has_repeats(columns)):
            raise DataError(
                f"The model needs {', '.join(map(wording.column_name, columns))} to be unique, and here it repeats. "
                "Remove the duplicates, or mine a new model."
            )


def missing_indexes(session: Session, model: Model, catalog: Catalog) -> Iterator[str]:
    wanted: list[tuple[Column, ...]] = list(dict.fromkeys([model.scope.key, *(arc.end for arc in _arcs(model))]))
    oids = [catalog.tables[columns[0].table].oid for columns in wanted]
    leading = dict(session.rows(_LEADING_COLUMNS.format(f"array{oids}::oid[]")))
    for oid, columns in zip(oids, wanted, strict=True):
        if oid in leading and not any(column.name in leading[oid] for column in columns):
            listed = ", ".join(quoting.identifier(column.name) for column in columns)
            yield f"create index on {quoting.relation(columns[0].table)} ({listed});"


def _arcs(model: Model) -> list[Arc]:
    return sorted({arc for path in _paths(model) for arc in path})


def _paths(model: Model) -> list[Path]:
    paths = []
    for feature in model.features:
        for path in paths_of(feature):
            paths += [path, *(gate.ref.path for gate in model.scope.gates(path, refs_of(feature)))]
    return paths
