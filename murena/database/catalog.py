"""Tables, types and keys, as the server's catalog gives them to this role."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from murena.database.citus import Placement, read_placements
from murena.database.connection import Session
from murena.model.schema import Column, Kind, Link, Table

_KINDS = {
    **dict.fromkeys(("int2", "int4", "int8"), Kind.INTEGER),
    **dict.fromkeys(("float4", "float8"), Kind.FLOAT),
    **dict.fromkeys(("text", "varchar", "bpchar", "char", "name", "citext"), Kind.TEXT),
    **dict.fromkeys(("timestamp", "timestamptz"), Kind.TIMESTAMP),
    "numeric": Kind.NUMERIC,
    "money": Kind.MONEY,
    "interval": Kind.INTERVAL,
    "time": Kind.TIME,
    "bool": Kind.BOOLEAN,
    "date": Kind.DATE,
}
_SAFE_DIGITS = 50

# A partition counts as its root, also where a foreign key sits on the partition alone.
_ROOT = "coalesce(pg_partition_root({0})::oid, {0})"
_NAMES = """array(select attname::text from unnest({1}) with ordinality k(number, place)
    join pg_attribute on attrelid = {0} and attnum = number order by place)"""
VIEW_SOURCES = """
    select ev_class as view, refobjid source, refobjsubid number from pg_depend join pg_rewrite r on r.oid = objid
    where classid = 'pg_rewrite'::regclass and refclassid = 'pg_class'::regclass and ev_type = '1'
        and ev_class <> refobjid"""
_TABLES = f"""
    with recursive secured(oid) as (
        select oid from pg_class where relrowsecurity or (relkind = 'v' and relnamespace <> 'pg_catalog'::regnamespace
            and (select option_value::bool from pg_options_to_table(reloptions) where option_name = 'security_barrier'))
        union select view from ({VIEW_SOURCES}) s join secured on source = oid)
    select c.oid, nspname, relname, relkind, has_schema_privilege(n.oid, 'usage'), relispopulated,
        c.oid in (select oid from secured),
        relkind = 'r' and exists (select from pg_inherits where inhparent = c.oid)
    from pg_class c join pg_namespace n on n.oid = relnamespace
    where relkind in ('r', 'p', 'v', 'm', 'f') and not relispartition
        and nspname !~ '^(pg_|information_schema$|murena$|murena_internal$)'
        and not exists (select from pg_depend where classid = 'pg_class'::regclass and objid = c.oid and deptype = 'e')
    order by nspname, relname"""
_COLUMNS = """
    with recursive base(type, base, modifier) as (
        select oid, oid, -1 from pg_type where typtype <> 'd' and oid in (
            select atttypid from pg_attribute where attrelid = any({0}) union select typbasetype from pg_type)
        union all select t.oid, base, greatest(modifier, typtypmod) from pg_type t join base on typbasetype = type)
    select attrelid, attname, typname, typtype = 'e', greatest(modifier, atttypmod), format_type(base, -1),
        has_column_privilege(attrelid, attnum, 'select'),
        attidentity <> '' or coalesce(pg_get_expr(adbin, adrelid) like 'nextval(%', false)
    from pg_attribute join base on type = atttypid join pg_type t on t.oid = base
        left join pg_attrdef on adrelid = attrelid and adnum = attnum
    where attrelid = any({0}) and attnum > 0 and not attisdropped order by attrelid, attnum"""
_KEYS = f"""
    select indrelid, indisprimary, {_NAMES.format("indrelid", "(indkey::int2[])[0:indnkeyatts - 1]")}
    from pg_index where indisunique and indisvalid and indpred is null and indexprs is null order by 2 desc, 3"""
_LINKS = f"""
    select distinct {_ROOT.format("conrelid")}, {_NAMES.format("conrelid", "conkey")},
        {_ROOT.format("confrelid")}, {_NAMES.format("confrelid", "confkey")}
    from pg_constraint where contype = 'f'"""


@dataclass
class TableInfo:
    oid: int
    table: Table
    relkind: str
    """As in pg_class."""
    populated: bool
    row_security: bool
    """Roles may see different rows of it: it has row security, is a security-barrier view, or is a view over either."""
    inherited: bool
    """Other tables inherit from it, so its keys are not enforced over all the rows that it shows."""
    columns: dict[str, Column] = field(default_factory=dict)
    types: dict[str, str] = field(default_factory=dict)
    """Each column's base type, as SQL."""
    unreadable: set[str] = field(default_factory=set)
    counters: set[str] = field(default_factory=set)
    """Serial and identity columns."""
    keys: list[tuple[Column, ...]] = field(default_factory=list)
    """Unique keys; the primary one first."""
    has_primary_key: bool = False
    placement: Placement = field(default_factory=Placement)

    @property
    def readable(self) -> bool:
        return self.populated and len(self.unreadable) < len(self.columns)

    def is_unique(self, columns: tuple[Column, ...]) -> bool:
        return any(set(key) <= set(columns) for key in self.keys)


@dataclass(frozen=True)
class Catalog:
    tables: dict[Table, TableInfo]
    links: list[Link]
    on_citus: bool = False

    def secured(self, tables: Iterable[Table], conditions: Iterable[str]) -> list[Table]:
        """Those with row security among these tables and any that the user's SQL conditions seem to name."""
        text = " ".join(conditions).casefold()
        named = [table for table in self.tables if re.search(rf"(?<!\w){re.escape(table.name.casefold())}(?!\w)", text)]
        return sorted({table for table in [*tables, *named] if self.tables[table].row_security})


def read_catalog(session: Session) -> Catalog:
    tables, usable = {}, {}
    placements, shards = read_placements(session, VIEW_SOURCES)
    for oid, schema, name, relkind, may_use, *flags in session.rows(_TABLES):
        if oid not in shards:
            tables[oid], usable[oid] = TableInfo(oid, Table(schema, name), relkind, *flags), may_use
            tables[oid].placement = placements.get(oid, Placement())
    oids = f"'{{{','.join(map(str, tables))}}}'::oid[]"
    for oid, name, type_name, is_enum, modifier, sql, readable, counts in session.rows(_COLUMNS.format(oids)):
        info = tables[oid]
        info.columns[name] = Column(info.table, name, Kind.TEXT if is_enum else _kind(type_name, modifier))
        info.types[name] = sql
        if not (readable and usable[oid]):
            info.unreadable.add(name)
        if counts:
            info.counters.add(name)
    for oid, is_primary, names in session.rows(_KEYS):
        if owner := tables.get(oid):
            owner.keys.append(tuple(owner.columns[name] for name in names))
            owner.has_primary_key |= is_primary
    links = set()
    for child, child_names, parent, parent_names in session.rows(_LINKS):
        if child in tables and parent in tables:
            start = tuple(tables[child].columns[name] for name in child_names)
            end = tuple(tables[parent].columns[name] for name in parent_names)
            links.add(Link(start, end, tables[child].is_unique(start) and not tables[child].inherited))
    return Catalog({info.table: info for info in tables.values()}, sorted(links), bool(placements))


def _kind(type_name: str, modifier: int) -> Kind:
    kind = _KINDS.get(type_name, Kind.OTHER)
    precision, scale = (modifier - 4) >> 16, (modifier - 4) & 0xFFFF
    return Kind.DECIMAL if kind is Kind.NUMERIC and modifier >= 4 and max(precision, scale) <= _SAFE_DIGITS else kind
