"""Model names, and the names of the objects that belong to a model."""

import re
import zlib

from murena.compile import quoting
from murena.compile.nodes import cut
from murena.database.names import parts_of
from murena.errors import InputError
from murena.model.schema import INTERNAL, PUBLIC, Table

SEPARATOR = "__"
LONGEST = 40  # bytes, which leaves room for suffixes within PostgreSQL's 63
_CATALOG = ("models", "nodes", "terms")


def model_name(typed: str) -> str:
    name = typed.strip().lower()
    if name in _CATALOG:
        raise InputError(f"murena.{name} is part of murena's catalog. Choose another name.")
    if not name or not name.isprintable() or "@" in name or SEPARATOR in name + "_" or len(name.encode()) > LONGEST:
        raise InputError(
            f"{typed!r} cannot name a model. Use 1 to {LONGEST} bytes of printable text, "
            "with no @, no two underscores in a row and none at the end."
        )
    return name


def name_and_version(typed: str) -> tuple[str, int | None]:
    """From NAME or NAME@VERSION."""
    match = re.fullmatch(r"(.*)@([0-9]{1,9})\s*", typed)
    return (model_name(match[1]), int(match[2])) if match else (model_name(typed), None)


def default_name(target: str) -> str:
    words = "_".join(parts_of(target)[-2:]).lower()
    name = re.sub(r"[\W_]+", "_", words).strip("_") or "model"
    if len(name.encode()) > LONGEST:
        name = f"{cut(name, LONGEST - 9).rstrip('_')}_{zlib.crc32(words.encode()):08x}"
    return name


def part(name: str, suffix: str) -> str:
    return f"{name}{SEPARATOR}{suffix}"


def stem(name: str, version: int) -> str:
    """What the names of one version's own objects start with. An underscore follows it."""
    return part(name, f"v{version}")


def public(name: str) -> str:
    return quoting.relation(Table(PUBLIC, name))


def internal(name: str) -> str:
    return quoting.relation(Table(INTERNAL, name))


def shown(name: str) -> str:
    """As a user would write it in SQL. After a dot, keywords need no quotes."""
    return f"{PUBLIC}.{name if re.fullmatch('[a-z_][a-z0-9_]*', name) else quoting.identifier(name)}"
