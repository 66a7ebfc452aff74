"""show, import and rollback."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import sqlalchemy

from murena.api import files
from murena.compile.scoring import Scoring
from murena.database.catalog import Catalog, read_catalog
from murena.database.names import find_table, split_outside_quotes
from murena.errors import InputError
from murena.model import wording
from murena.model.model import Model
from murena.model.xml import from_xml, name_in
from murena.report import text
from murena.results import NamedModel
from murena.store import checks, names, publishing, versions
from murena.store.versions import Stored
from murena.store.writing import writing


def shown(stored: Stored, form: str, colour: bool) -> str:
    match form.strip().lower():
        case "tree":
            return text.tree(stored.model, colour)
        case "rules":
            return text.rules(stored.model)
        case "sql":
            return Scoring(stored.model).select()
        case "xml":
            return stored.xml
        case "html":
            from murena.report import html  # loads the template engine

            return html.page(stored.model, stored.about.name, publishing.queries_of(stored.about.name, stored.model))
    raise InputError(f"--format is one of tree, rules, sql, xml, html, not {form!r}.")


def import_file(
    engine: sqlalchemy.Engine, path: Path, name: str | None, where: str | None, filters: Sequence[str]
) -> NamedModel:
    data = files.read(path)
    model = from_xml(data)
    target = wording.column_name(model.scope.target)
    name = names.model_name((name_in(data) or names.default_name(target)) if name is None else name)
    trusted = where is not None or not model.options.where
    options = replace(
        model.options, where=model.options.where if where is None else where or None, filter=tuple(filters)
    )
    model = replace(model, options=options)
    with writing(engine, name) as session:
        catalog = read_catalog(session)
        _check_filters(model, catalog)
        version = versions.next_version(session, name, target, model.task)
        if version == 1:
            publishing.check_name_is_free(session, name)
        checks.check_fit(session, model, catalog)
        if catalog.tables[model.scope.table].placement.is_sharded:  # Citus pushes no running window down
            model = replace(model, scope=replace(model.scope, hubs=frozenset()))
        publishing.add_version(session, name, version, model, catalog, where_trusted=trusted)
        indexes = tuple(checks.missing_indexes(session, model, catalog))
    notes = () if trusted else ("Its --where came from the file, so it will not run until you type it again.",)
    return NamedModel(name, version, model, changed=True, missing_indexes=indexes, notes=notes)


def roll_back(engine: sqlalchemy.Engine, name: str, version: int | None) -> NamedModel:
    with writing(engine, name) as session:
        current = versions.load(session, name).about.version
        if version is None and current == 1:
            raise InputError(f"{name} is at its first version, so there is none to go back to.")
        stored = versions.load(session, name, current - 1 if version is None else version)
        model, version, catalog = stored.model, stored.about.version, read_catalog(session)
        if version != current:
            checks.check_fit(session, model, catalog)
            publishing.serve(session, name, version, model, catalog, publishing.queries_of(name, model))
    return NamedModel(name, version, model, changed=version != current)


def _check_filters(model: Model, catalog: Catalog) -> None:
    """Scoring runs the file's filters, so each must be one that the user has just typed."""
    typed = set()
    for each in model.options.filter:
        table, *condition = split_outside_quotes(each, ":", 1)
        typed.add((find_table(catalog, table), "".join(condition).strip()))
    wanted = {(table, sql.strip()) for table, sql in model.scope.filters}
    if typed != wanted:
        listed = "; ".join(f"{wording.table_name(table)}: {wording.printable(sql)}" for table, sql in sorted(wanted))
        raise InputError(
            f"The model filters rows with SQL, and murena runs none from a file. Read it, and type each again with "
            f"--filter: {listed}"
            if wanted
            else "The model has no filters. Leave out --filter."
        )
