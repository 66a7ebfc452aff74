"""Where Citus keeps each table."""

from dataclasses import dataclass
from typing import Literal

from murena.database.connection import Session

_TABLES = """
    select logicalrelid::oid,
        case when partmethod = 'h' then 'distributed' when repmodel = 't' then 'reference'
            when partmethod = 'n' and colocationid = 0 then 'local' else 'opaque' end,
        case when partmethod = 'h' then column_to_column_name(logicalrelid, partkey) else '' end, colocationid
    from pg_dist_partition"""
_SHARDS = "select oid from pg_class where relkind in ('r', 'p', 'f') and relation_is_a_known_shard(oid)"


@dataclass(frozen=True)
class Placement:
    kind: Literal["local", "reference", "distributed", "opaque"] = "local"
    """Opaque rows are on the workers, but not by the hash of a known column: a view's, or a single shard's."""
    column: str = ""
    group: int = 0
    """Distributed tables of one group keep rows with equal values of `column` on the same worker."""

    @property
    def is_sharded(self) -> bool:
        return self.kind in ("distributed", "opaque")


def read_placements(session: Session, view_sources: str) -> tuple[dict[int, Placement], set[int]]:
    """By oid: the tables that Citus manages with the views over sharded ones, and the shards on this node."""
    if not session.rows("select 1 from pg_extension where extname = 'citus'"):
        return {}, set()
    found = {oid: Placement(*rest) for oid, *rest in session.rows(_TABLES)}
    sharded = ",".join(str(oid) for oid, placement in found.items() if placement.is_sharded)
    readers = f"""
        with recursive readers(oid) as (select unnest('{{{sharded}}}'::oid[])
            union select view from ({view_sources}) s join readers on source = readers.oid
                join pg_class c on c.oid = view where relkind = 'v')
        select oid from readers"""
    views = {oid: Placement("opaque") for (oid,) in session.rows(readers)}
    return views | found, {oid for (oid,) in session.rows(_SHARDS)}
