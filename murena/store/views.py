"""The views and functions that users query.

Each view selects from a SQL function whose body is a string. The planner inlines it, but the server records no
dependency on the tables, so ALTER TABLE is never blocked; and a new version replaces it without locking the view.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from murena.compile import quoting
from murena.compile.programs import function_body
from murena.database.connection import Session
from murena.errors import DataError
from murena.store import names, objects
from murena.store.objects import Grant, Owned

Columns = Sequence[tuple[str, str]]
"""Names, with their types as SQL."""


@dataclass(frozen=True)
class View:
    name: str
    source: str
    """The name of its function."""
    columns: Columns
    select: str
    direct: bool = False
    """Without the function: Citus cannot plan a query that reaches its tables through an inlined one."""

    def __post_init__(self) -> None:
        taken = [name for name, _ in self.columns]
        if clash := next((name for name in taken if taken.count(name) > 1), None):
            raise DataError(
                f"The key column {clash} has the name of another column of {names.shown(self.name)}. "
                "Rename it, or mine a view that does."
            )

    def parts(self, owned: Sequence[Owned]) -> list[Owned]:
        return [each for each in owned if each.name in (self.name, self.source)]

    def fits(self, session: Session) -> bool:
        """Whether the view that exists has these columns."""
        return has_columns(session, names.public(self.name), self.columns)

    def create(self, session: Session, grants: Sequence[Grant] | None = None) -> None:
        """`grants` are those of the view that it replaces. They take the place of any default privileges."""
        relation = names.public(self.name)
        self.redefine(session)
        if not self.direct:
            source = f"{names.internal(self.source)}()"
            session.run(f"create view {relation} with (security_invoker) as select * from {source}")
        if grants is not None:
            objects.set_grants(session, relation, grants, [name for name, _ in self.columns])

    def redefine(self, session: Session) -> None:
        if self.direct:
            listed = ", ".join(quoting.identifier(name) for name, _ in self.columns)
            relation = names.public(self.name)
            session.run(f"create or replace view {relation} ({listed}) with (security_invoker) as {self.select}")
        else:
            define_function(session, f"{names.internal(self.source)}()", self.columns, self.select)

    def recreate(self, session: Session, owned: Sequence[Owned]) -> None:
        """With other columns, and the same grants."""
        grants = objects.grants_on(session, names.public(self.name))
        objects.drop(session, self.parts(owned), f"change the columns of {names.shown(self.name)}")
        self.create(session, grants)


def has_columns(session: Session, relation: str, columns: Columns) -> bool:
    types = f"{quoting.texts(kind for _, kind in columns)}::regtype[]::oid[]"
    same: bool = session.value(
        f"select array_agg(attname::text order by attnum) = {quoting.texts(name for name, _ in columns)} "
        f"and array_agg(atttypid order by attnum) = {types} from pg_attribute "
        f"where attrelid = {quoting.text(relation)}::regclass and attnum > 0 and not attisdropped"
    )
    return same


def declared(columns: Columns) -> str:
    return ", ".join(f"{quoting.identifier(name)} {kind}" for name, kind in columns)


def define_function(session: Session, signature: str, columns: Columns, select: str, *, planned_apart: int = 0) -> None:
    """Anyone may run it: it reads with the caller's rights.

    For Citus, `planned_apart` is the number of its arguments. It is then planned at each call, with their values.
    """
    language, body = "sql stable parallel safe", select
    if planned_apart:
        arguments = ", ".join(f"${place + 1}" for place in range(planned_apart))
        casts = ", ".join(f"{quoting.identifier(name)}::{kind}" for name, kind in columns)
        typed = f"select {casts} from ({select}) scored"
        language, body = "plpgsql stable", f"begin return query execute {function_body(typed)} using {arguments}; end"
    session.run(
        f"create or replace function {signature} returns table ({declared(columns)}) "
        f"language {language} as {function_body(body)};\n"
        f"grant execute on function {signature} to public"
    )
