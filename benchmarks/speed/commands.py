"""The section that times the other commands, in a Python that is already running and on the command line."""

import sys
from collections.abc import Callable, Iterator
from functools import partial

import murena
from benchmarks import scale
from benchmarks.processes import run, run_murena
from benchmarks.speed.bench import Bench, Line, timed

_STARTS = 9


def commands(bench: Bench) -> Iterator[Line]:
    yield (click := timed("import click", partial(run, "", sys.executable, "-c", "import click"), _STARTS))
    yield timed("murena --help", partial(run_murena, "", "--help"), _STARTS).against(click)
    with bench.database(scale.TABLES.format(rows=bench.rows(50_000), bill=scale.BILL)) as (address, connection):
        client = murena.connect(address)

        def both(typed: str, call: Callable[[], object], repeats: int = 3) -> Iterator[Line]:
            yield (python := timed(f"{typed.split()[0]} in Python", call, repeats))
            yield timed(f"murena {typed}", partial(run_murena, address, *typed.split()), repeats).against(python)

        mine = partial(client.mine, "meter.bill", search="boat")
        mine(name="first")
        yield from both("mine --target meter.bill --search boat --name third", partial(mine, name="second"), 1)
        yield from both("list", client.list)
        yield from both("show first --format html", partial(client.show, "first", "html"))
        yield from both("evaluate first", partial(client.evaluate, "first"))
        yield from both("explain first 7", partial(client.explain, "first", 7))
        discretize = partial(client.discretize, "meter.tariff", "meter.bill")
        yield from both("discretize --target meter.tariff --column meter.bill", discretize)
        connection.execute(scale.CHANGE)
        connection.execute("vacuum analyze")
        yield from both("update third", partial(client.update, "second"), 1)
