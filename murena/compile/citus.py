"""Statements for tables whose rows stay on the workers of a Citus cluster."""

from murena.compile import quoting
from murena.model.schema import Column

_ITEM_POINTER = 4  # bytes that a page spends on each row


def create_beside(column: Column, relation: str, select: str) -> list[str]:
    """A table co-located with the one that is distributed by `column`. Each worker fills its own shards."""
    arguments = [relation, column.name, quoting.relation(column.table)]
    return [
        f"create table {relation} as {select} with no data",
        "select create_distributed_table({}, {}, colocate_with => {})".format(*map(quoting.text, arguments)),
        f"insert into {relation} {select}",
    ]


def size(relation: str) -> str:
    """In bytes. Citus's own size functions refuse to run in a transaction that has written to shards."""
    return f"select coalesce(sum(pg_column_size(r.*) + {_ITEM_POINTER}), 0) from {relation} r"
