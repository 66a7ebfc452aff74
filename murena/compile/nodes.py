"""The rows that reach each node, and the features under readable names."""

from collections.abc import Callable, Iterator
from functools import cache

from murena.compile import quoting
from murena.compile.features import FeatureQuery, feature_column, key_columns, select_features
from murena.compile.joins import EVERY_ROW, Restriction
from murena.compile.trees import follows
from murena.model.model import Model
from murena.model.tree import Node, Test
from murena.model.wording import ModelWording

_NAME_BYTES = 63


def node_queries(model: Model, features_view: str) -> dict[int, str]:
    """By node number. One tree's stand alone; an ensemble has too many for that, so they read `features_view`."""
    key = ", ".join(key_columns(model.scope))
    columns = [feature_column(number) for number in range(len(model.features))]
    if model.boosted:
        columns = list(map(quoting.identifier, feature_names(model)))

    @cache
    def computing(numbers: frozenset[int]) -> str:
        return f"({select_features(model.scope, {number: model.features[number] for number in sorted(numbers)})}) f"

    queries = {}
    for node, conditions in described_routes(model, lambda test, outcome: follows(test, outcome, columns)):
        source = features_view if model.boosted else computing(frozenset(test.feature for test, _ in node.route))
        queries[node.number] = f"select {key} from {source}\nwhere {conditions or 'true'}"
    return queries


def described_routes(model: Model, describe: Callable[[Test, bool], str]) -> Iterator[tuple[Node, str]]:
    """Every node, with the tests on its way joined by AND. Each test is described once."""
    described: dict[int | None, tuple[int, str]] = {None: (0, "")}
    for _, node in model.nodes():
        length, text = described[node.parent]
        if len(node.route) > length:
            text = f"{text}{' and ' if text else ''}{describe(*node.route[-1])}"
        described[node.number] = len(node.route), text
        yield node, text


def feature_names(model: Model) -> list[str]:
    """Each feature's words, cut to fit a column name, and numbered where two would be alike."""
    taken, found = {column.name for column in model.scope.key}, []
    for words in ModelWording(model).features:
        name, copy = cut(words, _NAME_BYTES), 1
        while name in taken:
            copy += 1
            name = f"{cut(words, _NAME_BYTES - len(f' #{copy}'))} #{copy}"
        taken.add(name)
        found.append(name)
    return found


def select_named_features(model: Model, restriction: Restriction = EVERY_ROW) -> str:
    query = FeatureQuery(model.scope, restriction)
    named = zip(model.features, feature_names(model), strict=True)
    return query.select(query.key() + [f"{query.feature(each)} as {quoting.identifier(name)}" for each, name in named])


def cut(text: str, most_bytes: int) -> str:
    """Never through a character."""
    return text.encode()[:most_bytes].decode(errors="ignore")
