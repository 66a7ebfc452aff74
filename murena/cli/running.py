"""What every command shares: --db, --json and --verbose, messages on standard error, and exit statuses."""

import atexit
import functools
import gc
import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import click

import murena
from murena.errors import MurenaError

REFUSED, DRIFTED, INTERRUPTED = 1, 3, 130
_ERASE_LINE = "\r\x1b[K"
_YOUNG_OBJECTS = 100_000  # imports and large models make millions that stay, and each collection would visit them

Function = Callable[..., Any]


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="murena")
def main() -> None:
    """Readable model trees over related PostgreSQL tables.

    \b
    Examples:
      murena demo
      murena mine --target Customer.CreditLine
      murena explain customer_creditline 42
      psql -c 'select * from murena.customer_creditline'

    \b
    Shell completion (or zsh_source, fish_source):
      eval "$(_MURENA_COMPLETE=bash_source murena)"
    """


class _Messages(logging.Handler):
    """Warnings stay. Progress shows on a terminal only, each line in place of the last."""

    def __init__(self, verbose: bool) -> None:
        super().__init__()
        self._verbose, self._pending = verbose, False

    def emit(self, record: logging.LogRecord) -> None:
        self.clear()
        if self._verbose or record.levelno >= logging.WARNING:
            click.echo(record.getMessage(), err=True)
        elif is_terminal(sys.stderr):
            width = os.get_terminal_size(sys.stderr.fileno()).columns or 80
            click.echo(record.getMessage()[: width - 1], err=True, nl=False)
            self._pending = True

    def clear(self) -> None:
        if self._pending:
            click.echo(_ERASE_LINE, err=True, nl=False)
        self._pending = False


def is_terminal(stream: Any) -> bool:
    return bool(stream.isatty()) and os.environ.get("TERM") != "dumb"


def wants_colour() -> bool:
    return is_terminal(sys.stdout) and not os.environ.get("NO_COLOR")


@contextmanager
def reporting(verbose: bool) -> Iterator[None]:
    """Shows murena's log, and turns a refusal or Ctrl-C into a sentence and an exit status."""
    log, messages = logging.getLogger("murena"), _Messages(verbose)
    level = log.level
    log.setLevel(logging.DEBUG if verbose else logging.INFO)
    log.addHandler(messages)
    try:
        yield
    except MurenaError as error:
        from murena.model.wording import printable

        log.error("Error: %s", "\n".join(map(printable, str(error).split("\n"))))
        sys.exit(REFUSED)
    except KeyboardInterrupt:
        log.error("Interrupted.")
        sys.exit(INTERRUPTED)
    finally:
        messages.clear()
        log.removeHandler(messages)
        log.setLevel(level)


verbose_option = click.option("-v", "--verbose", is_flag=True, help="Log every statement, and the time of each phase.")


def command(name: str | None = None, **settings: Any) -> Callable[[Function], click.Command]:
    """The function takes a client and returns an `Output`."""

    def register(function: Function) -> click.Command:
        @functools.wraps(function)
        def run(db: str | None, as_json: bool, verbose: bool, **arguments: Any) -> None:
            gc.set_threshold(_YOUNG_OBJECTS)
            atexit.register(gc.freeze)  # or Python would search all of numba for garbage on its way out
            with reporting(verbose):
                output = function(murena.connect(db), **arguments)
            output.emit(as_json)

        made = main.command(name, context_settings=settings)(run)
        click.option("--db", metavar="URL", help="The database. Default: MURENA_DB, then the PG* variables.")(made)
        click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")(made)
        return verbose_option(made)

    return register
