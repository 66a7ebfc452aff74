"""One function for each command."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

import murena
from murena.cli import options
from murena.cli.output import Output
from murena.cli.running import DRIFTED, command, wants_colour

if TYPE_CHECKING:
    from murena.api.client import Client


def _model_names(context: click.Context, _: click.Parameter, typed: str) -> list[str]:
    try:
        return [each.name for each in murena.connect(context.params.get("db")).list() if each.name.startswith(typed)]
    except murena.MurenaError:
        return []


name_argument = click.argument("name", shell_complete=_model_names)
where_option = click.option("--where", metavar="SQL", help="Only these target rows.")


@command()
@options.target
@click.option("--name", metavar="NAME", help="Default: table_column. A name that is in use gets a new version.")
@options.scope
@options.search
@click.option("--out", type=click.Path(), metavar="FILE", help="Write the model's XML to this file.")
@click.option("--no-store", is_flag=True, help="Write nothing to the database: for a read-only role or a standby.")
def mine(client: Client, target: str, name: str | None, out: str | None, no_store: bool, **given: Any) -> Output:
    """Learn, store and print a model.

    \b
    Examples:
      murena mine --target Customer.CreditLine
      murena mine --target Customer.Churned --exclude Customer.CreditLine --trees 300
      murena mine --target Loan.Amount --as-of Loan.Date --out loan.xml --no-store
    """
    from murena.cli import printing

    return printing.mined(client.mine(target, name=name, out=out, no_store=no_store, **options.given(given)))


@command()
@options.target
@options.scope
def schema(client: Client, target: str, **given: Any) -> Output:
    """Show what mine would use, and what it would skip.

    \b
    Example:
      murena schema --target Customer.CreditLine
    """
    overview = client.schema(target, **options.given(given))
    return Output(overview.text(), overview)


@command()
@name_argument
@click.option(
    "--format", "form", default="tree", type=click.Choice(["tree", "rules", "sql", "xml", "html"], case_sensitive=False)
)
def show(client: Client, name: str, form: str) -> Output:
    """Print a model, or with NAME@VERSION an older one.

    \b
    Examples:
      murena show customer_creditline --format rules
      murena show customer_creditline --format html > report.html
    """
    colour = wants_colour() and not click.get_current_context().params["as_json"]
    text = client.show(name, form, colour=colour)
    return Output(text, {"name": name, "format": form, "text": text}, is_document=form in ("xml", "html", "sql"))


@command()
@name_argument
@where_option
@click.option("--folds", type=int, metavar="K", help="Cross-validate instead: mine K times, storing nothing.")
@click.option(
    "--max-drift", type=click.FloatRange(0), metavar="PSI", help=f"Exit with {DRIFTED} if a feature drifted more."
)
def evaluate(client: Client, name: str, where: str | None, folds: int | None, max_drift: float | None) -> Output:
    """Score a model against known targets, and measure drift.

    \b
    Examples:
      murena evaluate customer_creditline --where '"Years" < 2' --max-drift 0.25
      murena evaluate customer_creditline --folds 5
    """
    from murena.cli import printing

    if folds is not None and max_drift is not None:
        raise murena.InputError("Cross-validation measures no drift. Leave out --folds or --max-drift.")
    return printing.evaluation(client.evaluate(name, where=where, folds=folds), max_drift)


@command()
@click.argument("first", shell_complete=_model_names)
@click.argument("second", shell_complete=_model_names)
@where_option
def compare(client: Client, first: str, second: str, where: str | None) -> Output:
    """Test two models on the same rows.

    \b
    Example:
      murena compare customer_creditline@1 customer_creditline@2 --where '"Years" < 2'
    """
    from murena.cli import printing

    return printing.comparison(client.compare(first, second, where=where))


@command(ignore_unknown_options=True)  # a key may be negative
@name_argument
@click.argument("key", nargs=-1, required=True)
@click.option("--rows", type=click.IntRange(0), default=5, metavar="N", help="Related rows to show. Default: 5.")
def explain(client: Client, name: str, key: tuple[str, ...], rows: int) -> Output:
    """Explain one row's prediction.

    It shows the row's path, each term's share, and the related rows behind each aggregate.

    \b
    Example:
      murena explain customer_creditline 42
    """
    from murena.cli import printing

    return printing.explanation(client.explain(name, *key, rows=rows))


@command()
@name_argument
def update(client: Client, name: str) -> Output:
    """Bring a model up to date with its tables.

    \b
    Example:
      murena update customer_creditline
    """
    from murena.cli import printing

    result = client.update(name)
    news = "is updated to" if result.changed else "is unchanged, so nothing was stored. It stays at"
    return printing.served(result, "\n".join([f"{result.name} {news} version {result.version}.", *result.differences]))


@command()
@name_argument
@options.scope
@options.search
def remine(client: Client, name: str, **given: Any) -> Output:
    """Mine a new version with the stored options, or some changed.

    An option that you give replaces the stored one, and an empty one clears it.

    \b
    Example:
      murena remine customer_creditline --max-leaves 4 --where ''
    """
    from murena.cli import printing

    return printing.mined(client.remine(name, **options.given(given)))


@command("list")
def list_models(client: Client) -> Output:
    """List the stored models."""
    from murena.cli import printing

    return printing.listing(client.list(), "models")


@command()
@name_argument
def versions(client: Client, name: str) -> Output:
    """List a model's versions."""
    from murena.cli import printing

    return printing.listing(client.versions(name), "versions")


@command()
@name_argument
@click.argument("old", type=int, required=False)
@click.argument("new", type=int, required=False)
def diff(client: Client, name: str, old: int | None, new: int | None) -> Output:
    """Show what differs between two versions.

    By default NEW is the current version, and OLD the one before it.
    """
    found = client.diff(name, old, new)
    lines = [f"{found.name}, from version {found.old} to {found.new}:", *(found.differences or ["No difference."])]
    return Output("\n".join(lines), found)


@command()
@name_argument
@click.argument("version", type=int, required=False)
def rollback(client: Client, name: str, version: int | None) -> Output:
    """Serve another stored version.

    By default the one before the current version. No version is deleted.
    """
    from murena.cli import printing

    result = client.rollback(name, version)
    return printing.served(result, f"{result.name} is at version {result.version}.")


@command()
@name_argument
def save(client: Client, name: str) -> Output:
    """Save the predictions to an indexed table, or refresh it.

    The table is murena.NAME__saved. A refresh does not block its readers.
    """
    saved = client.save(name)
    text = f"{saved.table} has {saved.rows:,} rows: {saved.written:,} written, {saved.deleted:,} deleted."
    return Output(text, saved)


@command()
@name_argument
def drop(client: Client, name: str) -> Output:
    """Remove a model with all its versions."""
    client.drop(name)
    return Output(f"Dropped {name}.", {"dropped": name})


@command()
@name_argument
@click.argument("file", type=click.Path())
def export(client: Client, name: str, file: str) -> Output:
    """Write a model's XML to a file."""
    client.export(name, file)
    return Output("", {"name": name, "file": file})


@command("import")
@click.argument("file", type=click.Path())
@click.option("--name", metavar="NAME", help="Default: the name that it was exported under.")
@click.option("--where", metavar="SQL", help="The --where that it was mined with, for later updates.")
@click.option(
    "--filter", "filters", metavar="'TABLE: SQL'", multiple=True, help="Each --filter that it was mined with."
)
def import_file(client: Client, file: str, name: str | None, where: str | None, filters: tuple[str, ...]) -> Output:
    """Store a model from an XML file.

    SQL in the file is never run. If the model needs some, type it again.

    \b
    Example:
      murena import loan.xml --name loan
    """
    from murena.cli import printing

    result = client.import_(file, name=name, where=where, filter=filters)
    return printing.served(result, f"Imported {result.name} as version {result.version}.")


@command()
@options.target
@click.option("--column", required=True, metavar="TABLE.COLUMN", help="The column to cut.")
@click.option("--criterion", metavar="NAME", help="aic, bic, gini, mdlp, g2, chi-square, or the default, auto.")
@where_option
@click.option("--seed", type=int, metavar="N", help="For the validation's folds.")
def discretize(client: Client, target: str, column: str, **given: Any) -> Output:
    """Find the cut points that best separate a target's classes.

    \b
    Example:
      murena discretize --target Customer.Churned --column Customer.Years
    """
    intervals = client.discretize(target, column, **{name: value for name, value in given.items() if value is not None})
    return Output(intervals.text(), intervals)
