"""Which targets and paths the workers of a Citus cluster can handle, each with its own rows."""

from murena.database.catalog import Catalog
from murena.errors import DataError
from murena.mining.walk import Walk
from murena.model.features import Aggregate, Graph, Reduction
from murena.model.schema import Column
from murena.model.scope import Scope
from murena.model.wording import Wording, column_name, table_name


def distribution_column(catalog: Catalog, scope: Scope) -> Column | None:
    """The column that the target table is distributed by. None if every row is on one server."""
    info, table = catalog.tables[scope.table], table_name(scope.table)
    if info.placement.kind == "opaque":
        raise DataError(
            f"The rows of {table} are on Citus's workers, but it has no distribution column, so mining would pull "
            "them to the coordinator. Mine a table that is distributed by a column."
        )
    column = info.columns[info.placement.column] if info.placement.is_sharded else None
    if column and column not in scope.key:
        raise DataError(f"Citus distributes {table} by {column_name(column)}. Add that column to its --key.")
    return column


def notes(scope: Scope, walk: Walk) -> list[str]:
    """One for each path that the search leaves out because of where its rows are."""
    for path in [(), *walk.spines]:
        walk.lookups(path)
    blocked = {path: reason for path, reason in walk.skipped.items() if walk.obstacle(path)}
    words = Wording(scope, [Aggregate(Graph(path), Reduction.COUNT) for path in blocked])
    return [f"Skipped {words.path(path)}: {reason}." for path, reason in blocked.items()]
