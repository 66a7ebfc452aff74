"""Tables, types and keys, as the server's catalog gives them to this role."""

from dataclasses import dataclass, field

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
_TABLES = """
    select c.oid, nspname, relname, relkind, has_schema_privilege(n.oid, 'usage'), relispopulated, relrowsecurity,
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
    select attrelid, attnum, attname, typname, typtype = 'e', greatest(modifier, atttypmod), format_type(base, -1),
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
_COPIES = """
    with recursive uses(view, source, number) as (
        select ev_class, refobjid, refobjsubid from pg_depend join pg_rewrite r on r.oid = objid
        where classid = 'pg_rewrite'::regclass and refclassid = 'pg_class'::regclass and ev_class <> refobjid),
    readers(oid) as (
        select view from uses where source = {oid} and number = {number}
        union select view from uses join readers on source = oid),
    ties(one, other) as (
        select inhrelid, inhparent from pg_inherits union select inhparent, inhrelid from pg_inherits
        union select view, source from uses),
    kin(oid) as (select {oid}::oid union select other from ties join kin on one = oid)
    select oid, null, 'reads' from readers
    union all select oid, null, 'kin' from kin
    union all select attrelid, attname, 'generated'
    from pg_depend left join pg_attrdef d on classid = 'pg_attrdef'::regclass and d.oid = objid
        join pg_attribute on attrelid = {oid} and attgenerated <> ''
            and attnum = case when classid = 'pg_class'::regclass and objid = {oid} then objsubid else adnum end
    where refclassid = 'pg_class'::regclass and refobjid = {oid} and refobjsubid = {number}"""


@dataclass
class TableInfo:
    oid: int
    table: Table
    relkind: str
    """As in pg_class."""
    populated: bool
    row_security: bool
    inherited: bool
    """Other tables inherit from it, so its keys are not enforced over all the rows that it shows."""
    columns: dict[str, Column] = field(default_factory=dict)
    numbers: dict[str, int] = field(default_factory=dict)
    types: dict[str, str] = field(default_factory=dict)
    """Each column's base type, as SQL."""
    unreadable: set[str] = field(default_factory=set)
    counters: set[str] = field(default_factory=set)
    """Serial and identity columns."""
    keys: list[tuple[Column, ...]] = field(default_factory=list)
    """Unique keys; the primary one first."""
    has_primary_key: bool = False

    @property
    def readable(self) -> bool:
        return self.populated and len(self.unreadable) < len(self.columns)

    def is_unique(self, columns: tuple[Column, ...]) -> bool:
        return any(set(key) <= set(columns) for key in self.keys)


@dataclass(frozen=True)
class Catalog:
    tables: dict[Table, TableInfo]
    links: list[Link]


def read_catalog(session: Session) -> Catalog:
    tables, usable = {}, {}
    for oid, schema, name, relkind, may_use, *flags in session.rows(_TABLES):
        tables[oid], usable[oid] = TableInfo(oid, Table(schema, name), relkind, *flags), may_use
    oids = f"'{{{','.join(map(str, tables))}}}'::oid[]"
    for oid, number, name, type_name, is_enum, modifier, sql, readable, counts in session.rows(_COLUMNS.format(oids)):
        info = tables[oid]
        info.columns[name] = Column(info.table, name, Kind.TEXT if is_enum else _kind(type_name, modifier))
        info.numbers[name], info.types[name] = number, sql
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
    return Catalog({info.table: info for info in tables.values()}, sorted(links))


def copies_of(session: Session, catalog: Catalog, column: Column) -> list[Column]:
    """Other columns that may give a column away, as far as the catalog can tell.

    Those are: generated from it; of the same name in a table tied to it by inheritance or by a view; or of a view
    that reads it. A view's other columns count only if the table has no column of their name.
    """
    home = catalog.tables[column.table]
    by_oid = {info.oid: info for info in catalog.tables.values()}
    found = []
    for oid, name, tie in session.rows(_COPIES.format(oid=home.oid, number=home.numbers[column.name])):
        if info := by_oid.get(oid):
            if tie == "reads":
                found += [each for each in info.columns.values() if each.name not in home.columns and each.kind == column.kind]
            found += [info.columns[each] for each in (name, column.name) if each in info.columns]
    return [each for each in found if each != column]


def _kind(type_name: str, modifier: int) -> Kind:
    kind = _KINDS.get(type_name, Kind.OTHER)
    precision, scale = (modifier - 4) >> 16, (modifier - 4) & 0xFFFF
    return Kind.DECIMAL if kind is Kind.NUMERIC and modifier >= 4 and max(precision, scale) <= _SAFE_DIGITS else kind
