"""Reading stored versions. Everything here goes through murena.models, so a reader needs no other right."""

import difflib
from dataclasses import dataclass, fields
from datetime import datetime
from functools import cached_property

from murena.compile import quoting
from murena.database.connection import Session
from murena.errors import DataError, InputError
from murena.model.model import Model
from murena.model.wording import printable
from murena.model.xml import from_xml
from murena.store import catalog


@dataclass(frozen=True)
class Version:
    name: str
    version: int
    is_current: bool
    target: str
    task: str
    created_at: datetime
    created_by: str
    rows: int
    trees: int
    leaves: int
    terms: int
    scores: dict[str, float]
    missing_columns: list[str]
    """The columns that it reads and that are gone."""


@dataclass(frozen=True)
class Stored:
    about: Version
    where_trusted: bool
    xml: str

    @cached_property
    def model(self) -> Model:
        return from_xml(self.xml.encode())

    def usable_model(self) -> Model:
        if gone := self.about.missing_columns:
            raise DataError(
                f"Version {self.about.version} of {self.about.name} reads {', '.join(gone)}, which the database "
                f"no longer has. Mine it again with: murena remine {self.about.name}"
            )
        return self.model


_COLUMNS = ", ".join(field.name for field in fields(Version))


def current_versions(session: Session) -> list[Version]:
    return _versions(session, "is_current")


def versions_of(session: Session, name: str) -> list[Version]:
    """Oldest first; none if the name is free."""
    return _versions(session, f"name = {quoting.text(name)}")


def existing_versions(session: Session, name: str) -> list[Version]:
    if found := versions_of(session, name):
        return found
    known = [each.name for each in current_versions(session)]
    nearest = difflib.get_close_matches(name, known, 1)
    step = "See murena list." if known else "Make one with murena mine."
    raise InputError(f"There is no model {printable(name)}. {f'Did you mean {nearest[0]}?' if nearest else step}")


def load(session: Session, name: str, version: int | None = None) -> Stored:
    """The current version, unless another is named."""
    every = existing_versions(session, name)
    about = next((each for each in every if (each.is_current if version is None else each.version == version)), None)
    if about is None:
        raise InputError(f"{name} has no version {version}. Its versions are 1 to {every[-1].version}.")
    condition = f"name = {quoting.text(name)} and version = {about.version}"
    return Stored(about, *session.row(f"select where_trusted, xml from murena.models where {condition}"))


def next_version(session: Session, name: str, target: str, task: str) -> int:
    every = versions_of(session, name)
    if every and (every[-1].target, every[-1].task) != (target, task):
        raise InputError(
            f"The name {name} is taken by a {every[-1].task} of {every[-1].target}, and this is a {task} of {target}. "
            "Choose another --name, or drop that model first."
        )
    return every[-1].version + 1 if every else 1


def _versions(session: Session, condition: str) -> list[Version]:
    if not catalog.installed_version(session):
        return []
    rows = session.rows(f"select {_COLUMNS} from murena.models where {condition} order by name, version")
    return [Version(*row) for row in rows]
