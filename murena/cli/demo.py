"""The demo: a throwaway server, a generated shop, and one model."""

import logging
import signal
from contextlib import suppress

import click

import murena
from murena.cli.output import Output
from murena.cli.running import main, reporting, verbose_option

log = logging.getLogger("murena")

_QUERY = """select "CustomerId", "CreditLine", prediction, lower, upper, leaf
from murena.customer_creditline join "Customer" using ("CustomerId")
where "CustomerId" between 97 and 102 order by 1"""


@main.command()
@click.option("--keep", is_flag=True, help="Keep the server up until Ctrl-C, and print its URL.")
@verbose_option
def demo(keep: bool, verbose: bool) -> None:
    """Mine a sample shop in a throwaway PostgreSQL.

    It needs no server of yours, and leaves nothing behind.
    """
    from murena.cli import printing
    from murena.database.connection import engine_for, transaction
    from murena.database.embedded import embedded_server
    from murena.resources import SQL

    with reporting(verbose):
        log.info("Starting PostgreSQL")
        with embedded_server() as url:
            log.info("Loading the shop")
            engine, client = engine_for(url), murena.connect(url)
            with transaction(engine) as session:
                session.run((SQL / "shop.sql").read_text(encoding="utf-8"))
            mined = printing.mined(client.mine("Customer.CreditLine"))
            with transaction(engine, read_only=True) as session:
                scored = printing.table(*session.table(_QUERY))
            explained = printing.explanation(client.explain("customer_creditline", 100, rows=3))
            steps = {
                "$ murena mine --target Customer.CreditLine": mined.text,
                f"{_QUERY};": scored,
                "$ murena explain customer_creditline 100 --rows 3": explained.text,
            }
            Output("\n\n".join(f"{typed}\n\n{shown}" for typed, shown in steps.items()), None).emit()
            if keep:
                with suppress(KeyboardInterrupt):
                    click.echo(f"\nThe server is up until Ctrl-C. In another terminal:\n  export MURENA_DB='{url}'")
                    signal.pause()
