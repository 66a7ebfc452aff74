"""The options that say how to mine. Each is a field of `murena.model.options.Options`."""

from collections.abc import Callable
from typing import Any

import click

from murena.cli.running import Function
from murena.model.options import CHOICES, LIMITS, REPEATABLE, Options, flag

_SCOPE = {
    "where": ("SQL", "Train on these target rows only."),
    "exclude": ("TABLE[.COLUMN]", "Never read this."),
    "only": ("TABLE", "Read only these related tables."),
    "filter": ("'TABLE: SQL'", "Count only these rows of a related table, in training and in scoring."),
    "link": ("CHILD.A[,B]=PARENT.A[,B]", "A foreign key that the database does not declare."),
    "key": ("TABLE.A[,B]", "A primary key that the database does not declare."),
    "category": ("TABLE.COLUMN", "Read this column as a category."),
    "number": ("TABLE.COLUMN", "Read this column as a number."),
    "as_of": ("TABLE.COLUMN|none", "When each target row is predicted. Related rows count only if earlier."),
    "time": ("TABLE.COLUMN", "When a row of that table became known."),
    "label_delay": ("INTERVAL", "How long after its as-of time a target is known, and other rows may use it."),
    "task": ("", "Default: regression for a numeric target, else classification."),
    "hierarchy": ("TABLE.PARENT_COLUMN", "The self-referencing table of class labels."),
    "depth": ("N", "The most foreign keys on a path."),
}
_SEARCH = {
    "trees": ("N", "One readable tree, or a boosted ensemble of at most N."),
    "loss": ("", "What a regression minimises."),
    "max_leaves": ("N", "The most leaves in one tree."),
    "search": ("", "Where the search gets its sums. With sql no row leaves the server."),
    "sample": ("N", "The most target rows that murena holds in memory."),
    "graft": ("", "The grafting variant of a classification tree."),
    "time_limit": ("SECONDS", "Settle for the best model found by about then."),
    "seed": ("N", "The same data, options and seed give the same tree."),
}

target = click.option("--target", required=True, metavar="[SCHEMA.]TABLE.COLUMN", help="The column to predict.")


def given(options: dict[str, Any]) -> dict[str, Any]:
    """Those that the user typed. An empty value stands for the default, which lets `remine` take a stored one back."""
    return {
        name: getattr(Options, name) if value in ("", ("",)) else value
        for name, value in options.items()
        if value not in (None, ())
    }


def scope(function: Function) -> Function:
    return _with(_SCOPE, function)


def search(function: Function) -> Function:
    conditions = click.option(
        "--conditions/--no-conditions", default=None, help="Whether aggregates may select some of the related rows."
    )
    return _with(_SEARCH, conditions(function))


def _with(options: dict[str, tuple[str, str]], function: Function) -> Function:
    for name, (metavar, words) in reversed(options.items()):
        kind: click.Choice[str] | Callable[[str], Any] = str
        if name in CHOICES:
            kind = click.Choice(CHOICES[name], case_sensitive=False)
        elif name in LIMITS:
            kind = float if name == "time_limit" else int
        if name in REPEATABLE:
            words += " Repeatable."
        elif (default := getattr(Options, name)) is not None:
            words += f" Default: {default}."
        option = click.option(flag(name), type=kind, multiple=name in REPEATABLE, metavar=metavar or None, help=words)
        function = option(function)
    return function
