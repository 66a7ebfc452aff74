"""explain."""

from collections.abc import Sequence
from typing import Any

from murena.compile import keys
from murena.compile.joins import Restriction, names
from murena.compile.related import select_related
from murena.compile.scoring import Scoring
from murena.compile.shares import HELD, share_program
from murena.database.catalog import read_catalog
from murena.database.connection import Session
from murena.errors import InputError
from murena.model import wording
from murena.model.features import Graph, Reading, Ref, Value, aggregates_of
from murena.model.model import Model
from murena.model.tree import Route
from murena.results import Explanation, Related, Share
from murena.store.versions import Stored

_MOST_FEATURES = 10  # whose related rows are fetched


def explain(session: Session, stored: Stored, key: Sequence[str], most_rows: int) -> Explanation:
    model = stored.usable_model()
    key_names = [column.name for column in model.scope.key]
    if len(key) != len(key_names):
        raise InputError(f"Give one value for each column of the key: {', '.join(map(wording.name, key_names))}.")
    row, scoring, words = keys.one_row(model.scope, key), Scoring(model), wording.ModelWording(model)
    catalog = read_catalog(session)
    target = model.scope.target
    info = catalog.tables[target.table]
    readable = target.name in info.columns and target.name not in info.unreadable
    columns = ["_truth" if readable else "null", scoring.probabilities or "null"]
    columns += [sql for _, sql in scoring.columns.values()] + names("_v", len(model.features))
    with session.attempt("Cannot read that key"):
        found = session.rows(f"select {', '.join(columns)} from {scoring.program.rows(row, truth=readable)}")
    if not found:
        given = ", ".join(
            f"{wording.name(name)} = {wording.quoted(value)}" for name, value in zip(key_names, key, strict=True)
        )
        raise InputError(f"{wording.table_name(target.table)} has no row with {given}. Check the key.")
    actual, probabilities, *rest = found[0]
    answer: dict[str, Any] = dict(zip(scoring.columns, rest, strict=False))
    values = rest[len(answer) :]
    outputs, explained = _explained(model, answer["prediction"], probabilities)
    own, *rivals = (_shares(session, model, output, row) for output in outputs)
    base, *amounts, held = (share - sum(others) for share, *others in zip(own, *rivals, strict=True))
    route: Route = next((node.route for _, node in model.nodes() if node.number == answer["leaf"]), ())
    tested = {test.feature for test, _ in route}
    used = sorted((n for n, amount in enumerate(amounts) if amount or n in tested), key=lambda n: -abs(amounts[n]))
    shares = [Share(words.features[n], amounts[n], values[n], words.shown(n, values[n])) for n in used]
    shares += [Share(HELD, held)] * bool(held)
    graphs: dict[Graph, list[int]] = {}
    for number in used[:_MOST_FEATURES] if most_rows > 0 else ():
        for graph in dict.fromkeys(each.graph for each in aggregates_of(model.features[number])):
            graphs.setdefault(graph, []).append(number)
    related = []
    for graph, numbers in graphs.items():
        end = catalog.tables[graph.path[-1].table]
        identity = [column for column in (end.keys[0] if end.keys else ()) if column.name not in end.unreadable]
        shown = [Ref(graph.path, column) for column in identity]
        related.append(_related(session, model, graph, numbers, shown, row, most_rows))
    return Explanation(
        stored.about.name,
        dict(zip(key_names, key, strict=True)),
        actual=actual,
        path=words.route(route),
        explained=explained,
        base=base,
        shares=shares,
        related=related,
        **answer,
    )


def _explained(model: Model, prediction: Any, probabilities: list[float]) -> tuple[list[int], str]:
    """The output to share out, any to take from it, and their name.

    A label above the classes is explained by the likeliest class. Of an ensemble's scores only differences count.
    """
    if not model.classes:
        return [0], "prediction"
    output = model.classes.index(prediction) if prediction in model.classes else probabilities.index(max(probabilities))
    if not model.boosted:
        return [output], f"probability of {wording.quoted(model.classes[output])}"
    outputs = sorted(range(len(model.classes)), key=lambda each: (each != output, -probabilities[each]))[:2]
    return outputs, f"log-odds of {' against '.join(wording.quoted(model.classes[each]) for each in outputs)}"


def _shares(session: Session, model: Model, output: int, row: Restriction) -> list[float]:
    program = share_program(model, output)
    return list(session.row(f"select {', '.join(program.outputs)} from {program.rows(row)}"))


def _related(
    session: Session, model: Model, graph: Graph, numbers: list[int], shown: list[Ref], row: Restriction, most: int
) -> Related:
    words = wording.ModelWording(model)
    aggregates = [each for number in numbers for each in aggregates_of(model.features[number]) if each.graph == graph]
    shown = shown + [gate.ref for gate in model.scope.event_gates(graph.path)]
    shown = list(dict.fromkeys(shown + [ref for each in aggregates for value in each.values for ref in value.refs]))
    rows = session.rows(select_related(model.scope, graph, shown, row, most))
    return Related(
        words.graph(graph),
        [words.features[number] for number in numbers],
        rows[0][0] if rows else 0,
        [words.value(Value(Reading.NUMBER, (ref,)), graph.path) for ref in shown],
        [each[1:] for each in rows],
    )
