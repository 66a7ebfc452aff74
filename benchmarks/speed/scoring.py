"""The section that times scoring in SQL, at the server's own settings."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import psycopg

import murena
from benchmarks.speed import data
from benchmarks.speed.bench import Bench, Line, timed
from murena.model.wording import ModelWording

_CALLS = 200
_ONE_ROW = {
    "one row by the function": "select * from murena.credit(array[%s::integer])",
    "one row by WHERE": 'select * from murena.credit where "CustomerId" = %s::integer',
}
# The shop's planted effects. The notes list the model's features, to show that they are these.
_BY_HAND = """
    select sum(2000 + 0.04::float8 * "Income" + case "Segment" when 'business' then 0.9 else 0.3 end::float8
        * coalesce(spent, 0) - case when late."CustomerId" is null then 0 else 1500 end)
    from "Customer" c
    left join (select "CustomerId", sum("Price" * "Quantity")::float8 as spent from "Detail" group by 1) spending
        on spending."CustomerId" = c."CustomerId"
    left join (select distinct "CustomerId" from "Order" where "Status" = 'late') late
        on late."CustomerId" = c."CustomerId" """


def scoring(bench: Bench) -> Iterator[Line]:
    """One model, mined on the smaller shop and imported into the larger."""
    customers = bench.rows(10_000)
    with TemporaryDirectory() as folder:
        file = Path(folder) / "credit.xml"
        with bench.database(data.shop(customers)) as (address, connection):
            options = {"name": "credit", "out": str(file), "exclude": "Customer.Churned", "only": ["Order", "Detail"]}
            bench.murena("mine", address, data.CREDIT, **options)
            yield from (small := list(_one_row(connection, customers)))
        with bench.database(data.shop(10 * customers)) as (address, connection):
            model = murena.connect(address).import_(file).model
            for line, before in zip(_one_row(connection, 10 * customers), small, strict=True):
                yield line.against(before)
            yield (by_hand := timed("all rows by hand", partial(connection.execute, _BY_HAND)))
            view = timed(
                "all rows by the view", partial(connection.execute, "select sum(prediction) from murena.credit")
            )
            yield replace(view.against(by_hand), notes="; ".join(ModelWording(model).features))


def _one_row(connection: psycopg.Connection, customers: int) -> Iterator[Line]:
    keys = cycle(range(1, customers, customers // _CALLS))
    for work, query in _ONE_ROW.items():
        yield timed(f"{work} of {customers:,}", lambda query=query: connection.execute(query, [next(keys)]), _CALLS)
