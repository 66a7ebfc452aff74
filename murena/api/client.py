"""The object that `murena.connect` returns. NumPy and numba are imported by the calls that need them."""

from __future__ import annotations

import builtins
import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import sqlalchemy

from murena.api import explaining, files, managing
from murena.compile import keys
from murena.compile.joins import Restriction
from murena.compile.nodes import select_named_features
from murena.compile.scoring import Scoring
from murena.compile.shares import select_shares, share_program
from murena.database.connection import Session, engine_for, transaction
from murena.errors import InputError
from murena.model.model import Model
from murena.model.options import Options
from murena.report import changes
from murena.results import Comparison, Difference, Evaluation, Explanation, NamedModel, Rows, Saved, Version
from murena.store import names, publishing, saved, versions
from murena.store.versions import Stored
from murena.store.writing import writing

if TYPE_CHECKING:
    from murena.mining.discretize import Intervals
    from murena.mining.overview import Overview

FilePath = str | os.PathLike[str]


class Client:
    """murena's commands. It holds no connection between calls.

    Where a call only reads, NAME@VERSION names a version other than the current one.
    """

    def __init__(self, database: str | sqlalchemy.Engine | None = None) -> None:
        self._engine = engine_for(database or os.environ.get("MURENA_DB"))

    def schema(self, target: str, **options: Any) -> Overview:
        """What `mine` would use and skip."""
        from murena.mining.overview import overview

        with self._reading() as session:
            return overview(session, Options(target, **_known(options)))

    def mine(
        self,
        target: str,
        *,
        name: str | None = None,
        out: FilePath | None = None,
        no_store: bool = False,
        **options: Any,
    ) -> NamedModel:
        """Learn and store a model. The other keywords are the fields of `murena.model.options.Options`."""
        name = names.model_name(names.default_name(target) if name is None else name)
        checked = Options(target, **_known(options))
        from murena.api import mining

        return mining.mine(self._engine, name, checked, None if out is None else Path(out), not no_store)

    def remine(self, name: str, **options: Any) -> NamedModel:
        """Add a version, mined with the stored options except for those given."""
        from murena.api import mining

        return mining.remine(self._engine, self._existing(name), _known(options))

    def update(self, name: str) -> NamedModel:
        """Bring a model up to date. `changed` says whether that made a new version."""
        from murena.api import mining

        return mining.update(self._engine, self._existing(name))

    def discretize(
        self,
        target: str,
        column: str,
        *,
        criterion: str = "auto",
        where: str | None = None,
        seed: int = Options.seed,
    ) -> Intervals:
        """Cut points of a column that best separate the target's classes."""
        from murena.mining.discretize import discretize

        with self._reading() as session:
            return discretize(session, target, column, criterion, where, seed)

    def model(self, name: str) -> NamedModel:
        """A stored model. It prints as its tree, and shows itself in a notebook."""
        stored = self._stored(name)
        return NamedModel(stored.about.name, stored.about.version, stored.model)

    def show(self, name: str, format: str = "tree", *, colour: bool = False) -> str:
        """As tree, rules, sql, xml or html."""
        return managing.shown(self._stored(name), format, colour)

    def list(self) -> builtins.list[Version]:
        """The current version of every model."""
        with self._reading() as session:
            return versions.current_versions(session)

    def versions(self, name: str) -> builtins.list[Version]:
        with self._reading() as session:
            return versions.existing_versions(session, names.model_name(name))

    def diff(self, name: str, old: int | None = None, new: int | None = None) -> Difference:
        """By default between the current version and the one before it."""
        with self._reading() as session:
            after = versions.load(session, names.model_name(name), new)
            if old is None and after.about.version == 1:
                raise InputError(f"{after.about.name} has no version before 1. Name two versions, or mine it again.")
            before = versions.load(session, after.about.name, after.about.version - 1 if old is None else old)
        found = builtins.list(changes.differences(before.model, after.model))
        return Difference(after.about.name, before.about.version, after.about.version, found)

    def rollback(self, name: str, version: int | None = None) -> NamedModel:
        """Serve another stored version: by default the one before the current."""
        return managing.roll_back(self._engine, self._existing(name), version)

    def drop(self, name: str) -> None:
        """Remove every version of a model, with its views and functions."""
        name = self._existing(name)
        with writing(self._engine, name) as session:
            versions.existing_versions(session, name)
            publishing.remove(session, name)

    def export(self, name: str, file: FilePath) -> None:
        files.write(Path(file), self._stored(name).xml)

    def import_(
        self, file: FilePath, *, name: str | None = None, where: str | None = None, filter: str | Sequence[str] = ()
    ) -> NamedModel:
        """Store a model from a file. SQL in the file never runs: `where` and `filter` give it again."""
        filters = [filter] if isinstance(filter, str) else filter
        return managing.import_file(self._engine, Path(file), name, where, filters)

    def save(self, name: str) -> Saved:
        """Write the predictions to the table murena.NAME__saved, or refresh it."""
        name = self._existing(name)
        with writing(self._engine, name) as session:
            stored = versions.load(session, name)
            counts = saved.save(session, name, stored.usable_model())
        return Saved(names.shown(saved.table_of(name)), stored.about.version, *counts)

    def evaluate(self, name: str, *, where: str | None = None, folds: int | None = None) -> Evaluation:
        """Scores against the known targets, and drift. With `folds`, cross-validate the model's recipe."""
        from murena.api import evaluating

        with transaction(self._engine, read_only=folds is None) as session:
            if folds is None:
                return evaluating.evaluate(session, _load(session, name), where)
            return evaluating.cross_validate(session, _load(session, name), where, folds)

    def compare(self, first: str, second: str, *, where: str | None = None) -> Comparison:
        """Two models on the same rows, with Wilcoxon's signed-rank test."""
        from murena.api import evaluating

        with self._reading() as session:
            return evaluating.compare(session, (first, second), _load(session, first), _load(session, second), where)

    def explain(self, name: str, *key: object, rows: int = 5) -> Explanation:
        """One row's path and shares, with up to `rows` related rows for each aggregate."""
        with self._reading() as session:
            return explaining.explain(session, _load(session, name), [str(value) for value in key], rows)

    def predictions(self, name: str, *, where: str | None = None) -> Rows:
        """The scoring view's rows. `where` is a condition on the target table."""
        return self._rows(name, where, lambda model, restriction: Scoring(model).select(restriction))

    def features(self, name: str, *, where: str | None = None) -> Rows:
        """The mined features of each target row."""
        return self._rows(name, where, select_named_features)

    def shares(self, name: str, *, where: str | None = None) -> Rows:
        """For a regression: one row for each target row and term."""

        def select(model: Model, restriction: Restriction) -> str:
            if model.classes:
                raise InputError("Shares of many rows are for regressions. Use explain for a class.")
            return select_shares(share_program(model), restriction)

        return self._rows(name, where, select)

    def _rows(self, name: str, where: str | None, select: Callable[[Model, Restriction], str]) -> Rows:
        with self._reading() as session:
            sql = select(_load(session, name).usable_model(), keys.where(where))
            with session.attempt("Cannot read these rows"):
                return Rows(*session.table(sql))

    def _reading(self) -> AbstractContextManager[Session]:
        return transaction(self._engine, read_only=True)

    def _stored(self, name: str) -> Stored:
        with self._reading() as session:
            return _load(session, name)

    def _existing(self, name: str) -> str:
        """Refuses an unknown model before anything is locked or installed."""
        return self.versions(name)[0].name


def _load(session: Session, typed: str) -> Stored:
    return versions.load(session, *names.name_and_version(typed))


def _known(options: dict[str, Any]) -> dict[str, Any]:
    known = [field.name for field in fields(Options) if field.name != "target"]
    if unknown := sorted(options.keys() - set(known)):
        raise InputError(f"There is no option {unknown[0]}. There are: {', '.join(known)}.")
    return options
