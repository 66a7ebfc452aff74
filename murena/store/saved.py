"""Predictions saved to an indexed table."""

from murena.compile import quoting
from murena.compile.features import key_columns
from murena.compile.joins import matching
from murena.database.connection import Session
from murena.errors import DataError
from murena.model.model import Model
from murena.store import names, objects

# Views count with the tables under them.
_SECURED = """
    with recursive source(oid) as (
        select unnest({}::regclass[])::oid
        union select refobjid from source join pg_rewrite r on ev_class = source.oid
            join pg_depend on classid = 'pg_rewrite'::regclass and objid = r.oid and refclassid = 'pg_class'::regclass)
    select oid::regclass::text from source join pg_class using (oid) where relrowsecurity order by 1"""
_COLUMNS = """
    select attname::text, atttypid from pg_attribute
    where attrelid = to_regclass({}) and attnum > 0 and not attisdropped order by attnum"""


def table_of(name: str) -> str:
    return names.part(name, "saved")


def save(session: Session, name: str, model: Model) -> tuple[int, int, int]:
    """The rows in all, those written and those deleted. Only changed rows are touched, so readers never wait."""
    sources = sorted({quoting.relation(column.table) for column in model.columns()})
    if secured := session.rows(_SECURED.format(quoting.texts(sources))):
        raise DataError(
            f"{secured[0][0]} has row security, which a saved copy would not obey. Query {names.shown(name)} instead."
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
