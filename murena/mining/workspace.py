"""Where feature tables and residual views go: into the database, or nowhere."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import count

from murena.compile import citus, quoting
from murena.database.connection import Session
from murena.model.schema import INTERNAL, Column, Table

TABLE, VIEW = "table", "materialized view"


@dataclass(frozen=True)
class Kept:
    name: str
    kind: str
    size: int
    """In bytes."""


class Workspace:
    """Without a stem nothing is stored, and each relation is a subquery. Methods return SQL for a FROM clause."""

    def __init__(self, session: Session, stem: str | None, distributed_by: Column | None = None) -> None:
        """With the target table's distribution column, rows go into tables that are co-located with it."""
        self.session, self._stem, self._distributed_by = session, stem, distributed_by
        self._kept: dict[str, Kept] = {}
        self._numbers = count(1)

    @property
    def stores(self) -> bool:
        return self._stem is not None

    @property
    def kept(self) -> list[Kept]:
        return list(self._kept.values())

    def size(self, relation: str) -> int:
        return self._kept[relation].size if relation in self._kept else 0

    def keep(self, label: str, kind: str, select: str, comments: dict[str, str] | None = None) -> str:
        """`comments` are by column; the one for "" describes the relation."""
        if self._stem is None:
            return f"({select})"
        name, relation = self._named(label)
        statements = [f"create {kind} {relation} as {select}"]
        if self._distributed_by:
            kind, statements = TABLE, citus.create_beside(self._distributed_by, relation, select)
        for column, comment in (comments or {}).items():
            subject = f"column {relation}.{column}" if column else f"{kind} {relation}"
            statements.append(f"comment on {subject} is {quoting.text(comment)}")
        self.session.run(";\n".join(statements))
        self._kept[relation] = Kept(name, kind, 0)
        self.measure(relation)
        return relation

    def find(self, label: str) -> str | None:
        """What an earlier run kept under this stem."""
        _, relation = self._named(label)
        return relation if self.session.value(f"select to_regclass({quoting.text(relation)}) is not null") else None

    def take_over(self, table: str, label: str) -> str:
        name, relation = self._named(label)
        self.session.run(f"alter table {table} rename to {quoting.identifier(name)}")
        self._kept[relation] = Kept(name, TABLE, 0)
        self.measure(relation)
        return relation

    def measure(self, relation: str) -> None:
        local = f"select pg_table_size({quoting.text(relation)})"
        size = self.session.value(citus.size(relation) if self._distributed_by else local)
        self._kept[relation] = replace(self._kept[relation], size=size)

    def drop(self, relation: str) -> None:
        if kept := self._kept.pop(relation, None):
            self.session.run(f"drop {kept.kind} {relation}")

    def drop_all(self) -> None:
        for relation in reversed(list(self._kept)):
            self.drop(relation)

    @contextmanager
    def scratch(self, select: str) -> Iterator[str]:
        """Rows to be read many times and then forgotten: a temporary table, if this role and server allow one."""
        if self._distributed_by:  # Citus has no distributed temporary tables
            relation = self.keep(f"scratch_{next(self._numbers)}", TABLE, select)
            yield relation
            self.drop(relation)
            return
        allowed = "select has_database_privilege(current_database(), 'temporary') and not {}::bool"
        if not self.session.value(allowed.format("current_setting('transaction_read_only')")):
            yield f"({select})"
            return
        relation = f"pg_temp.murena_scratch_{next(self._numbers)}"
        self.session.run(f"create temporary table {relation} on commit drop as {select}")
        yield relation
        self.session.run(f"drop table {relation}")

    def _named(self, label: str) -> tuple[str, str]:
        name = f"{self._stem}_{label}"
        return name, quoting.relation(Table(INTERNAL, name))
