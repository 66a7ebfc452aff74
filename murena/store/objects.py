"""The relations and functions that belong to a model: finding, guarding and dropping them."""

from collections.abc import Sequence
from dataclasses import dataclass

from murena.compile import quoting
from murena.database.connection import Session
from murena.errors import DataError
from murena.model.schema import Table
from murena.store import names

_OBJECTS = """
    select o.kind, o.oid, nspname, o.name, o.arguments from (
        select case relkind when 'v' then 'view' when 'm' then 'materialized view' else 'table' end,
            oid, relnamespace, relname, '' from pg_class where relkind in ('r', 'v', 'm')
        union all select 'function', oid, pronamespace, proname, '(' || oidvectortypes(proargtypes) || ')' from pg_proc
        ) o(kind, oid, schema, name, arguments) join pg_namespace n on n.oid = schema
    where nspname in ('murena', 'murena_internal') and (nspname = 'murena' and o.name = {} or starts_with(o.name, {}))
    order by o.oid desc"""
# A view depends on things through its rule, and a column of a view's row type through that type.
_USERS = """
    select distinct coalesce(ev_class, objid), case when ev_class is null then pg_describe_object(classid, objid, 0)
        else pg_describe_object('pg_class'::regclass, ev_class, 0) end
    from pg_depend left join pg_rewrite r on classid = 'pg_rewrite'::regclass and r.oid = objid
    where deptype = 'n' and (refclassid = 'pg_proc'::regclass and refobjid = any({functions})
        or refclassid = 'pg_class'::regclass and refobjid = any({relations})
        or refclassid = 'pg_type'::regclass and refobjid in (select reltype from pg_class where oid = any({relations})))
    order by 2"""
_GRANTS = """
    select privilege_type, attname, case grantee when 0 then 'public' else grantee::regrole::text end, is_grantable
    from (select relacl, null, relowner from pg_class where oid = {0}
        union all select attacl, attname::text, 0 from pg_attribute where attrelid = {0}) a(acl, attname, owner),
        aclexplode(acl)
    where grantee <> owner or attname is not null"""


@dataclass(frozen=True)
class Owned:
    kind: str
    oid: int
    schema: str
    name: str
    arguments: str

    @property
    def sql(self) -> str:
        return quoting.relation(Table(self.schema, self.name)) + self.arguments


@dataclass(frozen=True)
class Grant:
    privilege: str
    column: str | None
    grantee: str
    """As SQL."""
    grantable: bool

    def sql(self, relation: str) -> str:
        column = f" ({quoting.identifier(self.column)})" if self.column else ""
        option = " with grant option" if self.grantable else ""
        return f"grant {self.privilege}{column} on {relation} to {self.grantee}{option}"


def owned_by(session: Session, name: str) -> list[Owned]:
    """Newest first."""
    return [
        Owned(*row) for row in session.rows(_OBJECTS.format(quoting.text(name), quoting.text(names.part(name, ""))))
    ]


def users_of(session: Session, objects: Sequence[Owned]) -> list[str]:
    """Other objects that depend on these."""
    functions = ",".join(str(each.oid) for each in objects if each.kind == "function")
    relations = ",".join(str(each.oid) for each in objects if each.kind != "function")
    found = session.rows(_USERS.format(functions=f"'{{{functions}}}'::oid[]", relations=f"'{{{relations}}}'::oid[]"))
    return [words for oid, words in found if oid not in {each.oid for each in objects}]


def drop(session: Session, objects: Sequence[Owned], purpose: str) -> None:
    """All of them, unless that would take a user's object along."""
    if not objects:
        return
    if users := users_of(session, objects):
        raise DataError(f"Cannot {purpose}: it is used by {', '.join(users)}. Drop or change that first.")
    session.run("; ".join(f"drop {each.kind} if exists {each.sql} cascade" for each in objects))


def grants_on(session: Session, relation: str) -> list[Grant]:
    return [Grant(*row) for row in session.rows(_GRANTS.format(f"{quoting.text(relation)}::regclass"))]


def make_private(session: Session, relation: str) -> None:
    """Default privileges may have opened a copy of rows to roles that cannot read the originals."""
    if grantees := {grant.grantee for grant in grants_on(session, relation)}:
        session.run(f"revoke all on {relation} from {', '.join(sorted(grantees))}")


def set_grants(session: Session, relation: str, grants: Sequence[Grant], columns: Sequence[str]) -> None:
    make_private(session, relation)
    for grant in grants:
        if grant.column is None or grant.column in columns:
            session.run(grant.sql(relation))
