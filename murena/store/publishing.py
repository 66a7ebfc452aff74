"""Adding a version, making a version the one that is served, and removing a model."""

import logging
import re

from murena.compile import keys, quoting
from murena.compile.nodes import feature_names, node_queries, select_named_features
from murena.compile.programs import Program, feature_type
from murena.compile.scoring import Scoring
from murena.compile.shares import select_shares, share_program
from murena.database.catalog import Catalog
from murena.database.connection import Session
from murena.errors import InputError
from murena.model.model import Model
from murena.model.schema import INTERNAL
from murena.model.xml import to_xml
from murena.store import contents, names, objects
from murena.store.objects import Owned
from murena.store.views import Columns, View, define_function

log = logging.getLogger("murena")


def queries_of(name: str, model: Model) -> dict[int, str]:
    return node_queries(model, names.shown(names.part(name, "features")))


def document(name: str, model: Model, queries: dict[int, str]) -> str:
    """An ensemble's node queries read a view of this database, so they stay out of its XML."""
    return to_xml(model, None if model.boosted else queries, name)


def key_of(model: Model, catalog: Catalog) -> Columns:
    types = catalog.tables[model.scope.table].types
    return [(column.name, types[column.name]) for column in model.scope.key]


def add_version(
    session: Session, name: str, version: int, model: Model, catalog: Catalog, *, where_trusted: bool = True
) -> str:
    """Stores and serves it. Returns its XML."""
    queries = queries_of(name, model)
    xml = document(name, model, queries)
    row = contents.version_row(name, version, model, xml, where_trusted)
    session.insert(f"murena_internal.versions ({contents.VERSION_COLUMNS})", [row])
    serve(session, name, version, model, catalog, queries)
    return xml


def serve(session: Session, name: str, version: int, model: Model, catalog: Catalog, queries: dict[int, str]) -> None:
    literal = quoting.text(name)
    previous = session.value(f"select version from murena_internal.names where name = {literal}")
    owned = objects.owned_by(session, name)
    _define(session, name, version, previous, model, catalog, owned)
    _retire(session, name, version, previous, owned)
    session.run(f"{_forget(name)}; update murena_internal.names set version = {version} where name = {literal}")
    session.insert("murena_internal.nodes", contents.node_rows(name, model, queries))
    session.insert("murena_internal.terms", contents.term_rows(name, model))


def check_name_is_free(session: Session, name: str) -> None:
    """For a new model. Whatever goes by its name would be replaced, or dropped with it."""
    if owned := objects.owned_by(session, name):
        raise InputError(f"The {owned[0].kind} {owned[0].sql} is in the way, and is no model. Choose another --name.")


def remove(session: Session, name: str) -> None:
    objects.drop(session, objects.owned_by(session, name), f"drop {name}")
    session.run(f"{_forget(name)}; delete from murena_internal.names where name = {quoting.text(name)}")


def _forget(name: str) -> str:
    return "; ".join(
        f"delete from murena_internal.{table} where model = {quoting.text(name)}" for table in ("nodes", "terms")
    )


def _define(
    session: Session, name: str, version: int, previous: int | None, model: Model, catalog: Catalog, owned: list[Owned]
) -> None:
    key, direct = key_of(model, catalog), catalog.on_citus

    def view(suffix: str, columns: Columns, select: str) -> View:
        apart = [(column + "_" * (column in dict(key)), kind) for column, kind in columns]
        return View(names.part(name, suffix), names.part(name, suffix), [*key, *apart], select, direct)

    scoring = Scoring(model, names.internal(names.stem(name, version) + "_score"))
    columns = [*key, *((column, kind) for column, (kind, _) in scoring.columns.items())]
    main = View(name, names.part(name, "rows"), columns, scoring.select(), direct)
    kinds = [(column, feature_type(model, number)) for number, column in enumerate(feature_names(model))]
    features = view("features", kinds, select_named_features(model))
    programs = [scoring.program]
    if model.classes:
        extra = view("probabilities", [("label", "text"), ("probability", "float8")], scoring.select_probabilities())
    else:
        programs.append(share_program(model, function=names.internal(names.stem(name, version) + "_shares")))
        extra = view("shares", [("term", "text"), ("share", "float8")], select_shares(programs[-1]))
    _create_programs(session, programs)
    for each in (main, features, extra):
        if not any(part.kind == "view" for part in each.parts(owned)):
            each.create(session)
        elif each.fits(session):
            each.redefine(session)
        elif each is features and (users := objects.users_of(session, each.parts(owned))):
            _set_aside(session, each, owned, f"{each.name}_v{previous}", users)
        else:
            each.recreate(session, owned)
    arrays = ", ".join(keys.array_type(kind) for _, kind in key)
    by_keys = scoring.select(keys.among_arguments(model.scope))
    define_function(session, f"{names.public(name)}({arrays})", columns, by_keys, planned_apart=len(key) * direct)


def _create_programs(session: Session, programs: list[Program]) -> None:
    # Checking would only parse them, which takes longer than writing them did.
    session.run("set local check_function_bodies = off")
    for program in (each for each in programs if each.function):
        session.run(f"{program.definition()};\ngrant execute on function {program.function} to public")
    session.run("set local check_function_bodies = on")


def _set_aside(session: Session, view: View, owned: list[Owned], old_name: str, users: list[str]) -> None:
    """Users' views on the old features go on computing them."""
    grants = objects.grants_on(session, names.public(view.name))
    while any(each.name == old_name for each in owned):
        old_name += "x"
    for part in view.parts(owned):
        session.run(f"alter {part.kind} {part.sql} rename to {quoting.identifier(old_name)}")
    view.create(session, grants)
    log.warning("The features changed. The old ones stay in %s, for %s.", names.shown(old_name), ", ".join(users))


def _retire(session: Session, name: str, version: int, previous: int | None, owned: list[Owned]) -> None:
    """Other versions' copies of rows go now. The previous version's functions stay, for readers that are under way."""
    pattern = re.compile(re.escape(names.part(name, "v")) + r"(\d+)_")
    stale = []
    for each in owned:
        if each.schema == INTERNAL and (match := pattern.match(each.name)):
            if int(match[1]) == version and each.kind != "function":
                objects.make_private(session, each.sql)
            elif int(match[1]) != version and (int(match[1]) != previous or each.kind != "function"):
                stale.append(each)
    if stale and (users := objects.users_of(session, stale)):
        log.warning("What earlier versions kept in %s stays there, for %s.", INTERNAL, ", ".join(users))
    else:
        objects.drop(session, stale, f"replace {name}")
