"""mine, remine and update."""

import math
import time
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import Any

import sqlalchemy

from murena.api import files
from murena.database.catalog import Catalog
from murena.database.connection import Session, transaction
from murena.errors import InputError
from murena.mining.mine import Mined, phase
from murena.mining.mine import mine as run_search
from murena.mining.survey import Survey, survey
from murena.mining.update import Outgrown
from murena.mining.update import update as follow_changes
from murena.model.model import Model
from murena.model.options import Options
from murena.model.wording import column_name, printable
from murena.report.changes import differences
from murena.results import KeptRelation, NamedModel
from murena.store import checks, names, publishing, versions
from murena.store.versions import Stored
from murena.store.writing import writing


class _Unchanged(Exception):
    """Rolls back what the search has written."""


def mine(engine: sqlalchemy.Engine, name: str, options: Options, out: Path | None, store: bool) -> NamedModel:
    started = time.perf_counter()
    if out:
        files.check_writable(out)
    # Not read-only even without storing: a temporary table, where one is allowed, saves computing features again.
    with writing(engine, name) if store else transaction(engine) as session:
        result, catalog = _search(session, name, options, store)
        xml = _publish(session, result, catalog) if store else None
        if out:
            files.write(out, xml or publishing.document(name, result.model, publishing.queries_of(name, result.model)))
    return replace(result, seconds=time.perf_counter() - started)


def remine(engine: sqlalchemy.Engine, name: str, changes: dict[str, Any]) -> NamedModel:
    started = time.perf_counter()
    with writing(engine, name) as session:
        result, catalog = _search(session, name, recipe(versions.load(session, name), changes), store=True)
        _publish(session, result, catalog)
    return replace(result, seconds=time.perf_counter() - started)


def update(engine: sqlalchemy.Engine, name: str) -> NamedModel:
    started = time.perf_counter()
    try:
        with writing(engine, name) as session:
            stored = versions.load(session, name)
            result, catalog = _search(session, name, recipe(stored, {}), store=True, current=stored)
            _publish(session, result, catalog)
            result = replace(result, differences=tuple(differences(stored.model, result.model)))
    except _Unchanged:
        result = NamedModel(name, stored.about.version, stored.model)
    return replace(result, seconds=time.perf_counter() - started)


def recipe(stored: Stored, changes: dict[str, Any]) -> Options:
    options = stored.model.options
    if not stored.where_trusted and "where" not in changes:
        raise InputError(
            f"{stored.about.name} was mined with --where {printable(options.where or '')}, and murena runs no SQL from "
            f"a file. If you want that condition, type it again: murena remine {stored.about.name} --where ..."
        )
    return replace(options, **changes)


def _search(
    session: Session, name: str, options: Options, store: bool, current: Stored | None = None
) -> tuple[NamedModel, Catalog]:
    found, version = survey(session, options), None
    if store:
        version = versions.next_version(session, name, column_name(found.scope.target), found.task)
        if version == 1:
            publishing.check_name_is_free(session, name)
    stem = names.stem(name, version) if version else None
    mined = _updated(session, found, current, stem) if current and stem else run_search(session, options, stem, found)
    kept = tuple(KeptRelation(each.name, each.kind, each.size) for each in mined.kept)
    indexes = tuple(checks.missing_indexes(session, mined.model, found.catalog))
    result = NamedModel(name, version, mined.model, store, kept=kept, missing_indexes=indexes, notes=tuple(mined.notes))
    return result, found.catalog


def _updated(session: Session, found: Survey, current: Stored, stem: str) -> Mined:
    remarks: tuple[str, ...] = ()
    if found.options.search != "sample":
        try:
            if mined := follow_changes(session, found, names.stem(current.about.name, current.about.version), stem):
                return mined
            raise _Unchanged
        except Outgrown as reason:
            remarks = (f"The model was mined afresh, because {reason}.",)
    mined = run_search(session, found.options, stem, found)
    if _alike(_substance(current.model), _substance(mined.model)):
        raise _Unchanged
    return replace(mined, remarks=remarks + mined.remarks)


def _publish(session: Session, result: NamedModel, catalog: Catalog) -> str:
    assert result.version
    with phase("storing the model"):
        return publishing.add_version(session, result.name, result.version, result.model, catalog)


def _substance(model: Model) -> tuple[Any, ...]:
    return model.rows, model.features, model.inputs, model.trees, model.bounds, model.interval, model.classes


def _alike(first: Any, second: Any) -> bool:
    """Equal but for rounding: parallel sums do not repeat to the last bit."""
    if isinstance(first, float) and isinstance(second, float):
        return math.isclose(first, second, rel_tol=1e-7)
    if is_dataclass(first) and type(first) is type(second):
        return all(_alike(getattr(first, each.name), getattr(second, each.name)) for each in fields(first))
    if isinstance(first, tuple) and isinstance(second, tuple):
        return len(first) == len(second) and all(map(_alike, first, second))
    return bool(first == second)
