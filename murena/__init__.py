"""Readable model trees over related PostgreSQL tables."""

import logging
from typing import TYPE_CHECKING

from murena.errors import DatabaseError, DataError, InputError, ModelFileError, MurenaError

if TYPE_CHECKING:
    import sqlalchemy

    from murena.api.client import Client

__all__ = ["DataError", "DatabaseError", "InputError", "ModelFileError", "MurenaError", "connect"]

logging.getLogger("murena").addHandler(logging.NullHandler())


def connect(database: "str | sqlalchemy.Engine | None" = None) -> "Client":
    """murena's commands, for a URL or an engine. The default is MURENA_DB, then libpq's own variables."""
    from murena.api.client import Client  # late, so that --help loads no database library

    return Client(database)
