"""The errors that murena raises. Each message names the cause and the next step."""


class MurenaError(Exception):
    """Base class of every refusal."""


class InputError(MurenaError):
    """An option or a name is unknown, ambiguous or at odds with another."""


class DataError(MurenaError):
    """The tables cannot support the request: no key, no training rows, a cycle."""


class ModelFileError(MurenaError):
    """A model's XML is broken, too large or too new."""


class DatabaseError(MurenaError):
    """The server could not be reached, or refused a statement."""
