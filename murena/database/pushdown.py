"""Whether Citus can follow a path on each worker alone."""

from murena.database.catalog import Catalog
from murena.model.schema import Path, anchor_of
from murena.model.wording import column_name, table_name


def obstacle(catalog: Catalog, path: Path) -> str | None:
    """Why the path's last arc would move rows between nodes, given that the earlier ones do not."""
    arc = path[-1]
    home, start, end = (
        catalog.tables[column.table].placement for column in (path[0].start[0], arc.start[0], arc.end[0])
    )
    table = table_name(arc.table)
    if not end.is_sharded and not home.is_sharded:
        return None
    if end.kind == "local":
        reason = f"{table} is on the coordinator only, and not a reference table"
    elif end.kind == "reference":
        if not (arc.to_many and anchor_of(path) == path[:-1]):
            return None
        reason = f"its first step to many rows is to the reference table {table}"
    elif end.kind == "opaque":
        reason = f"{table} has no distribution column"
    elif (start.column, end.column) not in [(a.name, b.name) for a, b in zip(arc.start, arc.end, strict=True)]:
        column = column_name(catalog.tables[arc.table].columns[end.column])
        reason = f"it does not join {column} to another distribution column"
    elif start.group != end.group:
        reason = f"{table} is not co-located with {table_name(arc.start[0].table)}"
    else:
        return None
    return f"Citus cannot push it down, as {reason}"
