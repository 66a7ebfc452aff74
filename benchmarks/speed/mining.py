"""The sections that time `mine`."""

from collections.abc import Iterator
from dataclasses import replace

import murena
from benchmarks.speed import data
from benchmarks.speed.bench import Bench, Line
from murena.model.features import refs_of

_MANY_TREES = 300
_SHOP_RUNS = {
    "one tree": {},
    f"--trees {_MANY_TREES}": {"trees": _MANY_TREES},
    "--search boat": {"search": "boat"},
    "--search sql": {"search": "sql"},
}


def warm_up(bench: Bench) -> None:
    """Leaves the kernels of a default run in numba's cache, so that no section pays for compiling them."""
    with bench.database(data.flat(200, 8)) as (address, _):
        bench.murena("warm-up", address, data.FLAT)


def relational(bench: Bench) -> Iterator[Line]:
    customers = bench.rows(20_000)
    with bench.database(data.shop(customers)) as (address, connection):
        one_tree = {}
        for task, other in ((data.CREDIT, data.CHURN), (data.CHURN, data.CREDIT)):
            exclude = f"{other.table}.{other.target}"
            for label, options in _SHOP_RUNS.items():
                line = bench.murena(f"{task.target}, {label}", address, task, exclude=exclude, **options)
                first, _ = one_tree.setdefault(task, (line, exclude))
                yield line.against(first) if options else replace(line, notes=f"{customers:,} rows; {line.notes}")
            yield bench.peer("featuretools and LightGBM", address, task).against(first)
        connection.execute(data.UNINDEX_SHOP)
        for task, (first, exclude) in one_tree.items():
            yield bench.murena(f"{task.target}, no indexes", address, task, exclude=exclude).against(first)


def flat(bench: Bench) -> Iterator[Line]:
    return _one_table(bench, bench.rows(1_000_000), 50, "LightGBM")


def wide(bench: Bench) -> Iterator[Line]:
    return _one_table(bench, bench.rows(50_000), 80, "linear-tree")


def growth(bench: Bench) -> Iterator[Line]:
    rows = bench.rows(10_000)
    shops = {f"shop, {size:,} customers": data.shop(size) for size in (rows, 10 * rows)}
    tables = {f"{rows:,} by {columns}": data.flat(rows, columns) for columns in (20, 200)}
    for task, scripts in ((data.CREDIT, shops), (data.FLAT, tables)):
        small = None
        for work, script in scripts.items():
            with bench.database(script) as (address, _):
                line = bench.murena(work, address, task)
            yield line.against(small) if small else line
            small = line


def schema(bench: Bench) -> Iterator[Line]:
    tables, small = max(round(100 * bench.scale), 4), None
    for count in (tables, 2 * tables):
        with bench.database(data.many_tables(count)) as (address, _):
            line = bench.murena(f"{count} tables", address, data.ROOT, name="root")
            features = murena.connect(address).model("root").model.features
        read = {(ref.column.table.name, ref.column.name) for feature in features for ref in refs_of(feature)}
        line = replace(line, notes=f"signal {'found' if data.PLANTED in read else 'NOT found'}; {line.notes}")
        yield line.against(small) if small else line
        small = line


def _one_table(bench: Bench, rows: int, columns: int, peer: str) -> Iterator[Line]:
    with bench.database(data.flat(rows, columns)) as (address, _):
        yield (ours := bench.murena(f"murena, {rows:,} by {columns}", address, data.FLAT))
        yield bench.peer(peer, address, data.FLAT).against(ours)
