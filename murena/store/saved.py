"""Predictions saved to an indexed table."""

from murena.compile import quoting
from murena.compile.features import key_columns
from murena.compile.joins import matching
from murena.database.catalog import read_catalog
from murena.database.connection import Session
from murena.errors import DataError
from murena.model.model import Model
from murena.model.wording import table_name
from murena.store import names, objects

_COLUMNS = """
    select attname::text, atttypid from pg_attribute
    where attrelid = to_regclass({}) and attnum > 0 and not attisdropped order by attnum"""


def table_of(name: str) -> str:
    return names.part(name, "saved")


def save(session: Session, name: str, model: Model) -> tuple[int, int, int]:
    """The rows in all, those written and those deleted. Only changed rows are touched, so readers never wait."""
    sources, filters = {column.table for column in model.columns()}, [sql for _, sql in model.scope.filters]
    if secured := read_catalog(session).secured(sources, filters):
        raise DataError(
            f"{table_name(secured[0])} has row security, which a saved copy would not obey. "
            f"Query {names.shown(name)} instead."
        )
    view, table = names.public(name), names.public(table_of(name))
    columns, present = (session.rows(_COLUMNS.format(quoting.text(each))) for each in (view, table))
    key = key_columns(model.scope)
    keyed = f"num_nulls({', '.join(key)}) = 0"
    if columns != present:
        grants = objects.grants_on(session, table) if present else []
        old = [each for each in objects.owned_by(session, name) if each.name == table_of(name)]
        objects.drop(session, old, f"change the columns of {names.shown(table_of(name))}")
        rows = session.run(f"create table {table} as select * from {view} where {keyed}")
        session.run(f"alter table {table} add primary key ({', '.join(key)}); analyze {table}")
        objects.set_grants(session, table, grants, [column for column, _ in columns])
        return rows, rows, 0
    values = [quoting.identifier(column) for column, _ in columns[len(key) :]]
    fresh, stale = ([f"{alias}.{column}" for column in values] for alias in ("excluded", "saved"))
    same_key = matching([f"fresh.{column}" for column in key], [f"saved.{column}" for column in key])
    rows, written, deleted = session.row(f"""
        with fresh as materialized (select * from {view} where {keyed}),
        deleted as (delete from {table} saved where not exists (select from fresh where {same_key}) returning 1),
        written as (insert into {table} as saved select * from fresh on conflict ({", ".join(key)})
            do update set ({", ".join(values)}) = ({", ".join(fresh)})
            where ({", ".join(stale)}) is distinct from ({", ".join(fresh)}) returning 1)
        select (select count(*) from fresh), (select count(*) from written), (select count(*) from deleted)""")
    return rows, written, deleted
