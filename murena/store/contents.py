"""A model as rows of the catalog's tables."""

import json
import math
from collections.abc import Iterator, Mapping
from typing import Any

from murena.compile.nodes import described_routes, feature_names
from murena.model.model import Model
from murena.model.tree import Leaf, Test, equation
from murena.model.wording import ModelWording, column_name

VERSION_COLUMNS = "name, version, target, task, rows, trees, leaves, terms, scores, reads, where_trusted, xml"
Row = tuple[Any, ...]


def version_row(name: str, version: int, model: Model, xml: str, where_trusted: bool) -> Row:
    scores = {score: value for score, value in model.validation.scores.items() if math.isfinite(value)}
    reads = [[each.table.schema, each.table.name, each.name, column_name(each)] for each in sorted(model.columns())]
    sizes = model.rows, len(model.trees), model.leaves, model.terms
    target = column_name(model.scope.target)
    return name, version, target, model.task, *sizes, json.dumps(scores), json.dumps(reads), where_trusted, xml


def node_rows(name: str, model: Model, queries: Mapping[int, str]) -> Iterator[Row]:
    wording, tree = ModelWording(model), 0

    def describe(test: Test, outcome: bool) -> str:
        words = wording.test(test, outcome)
        return f"({words})" if " or " in words or " and " in words else words

    for node, conditions in described_routes(model, describe):
        tree += node.parent is None
        answer = (node.content.label, node.content.probability) if isinstance(node.content, Leaf) else (None, None)
        yield name, node.number, node.parent, node.kind, node.rows, queries[node.number], tree, conditions, *answer


def term_rows(name: str, model: Model) -> Iterator[Row]:
    if model.classes and not model.boosted:
        return
    wording, columns = ModelWording(model), feature_names(model)
    words = [wording.input(item) for item in model.inputs]
    bounds = model.bounds or (None, None)
    for _, node in model.nodes():
        if not isinstance(leaf := node.content, Leaf):
            continue
        terms = equation(node.steps, leaf, model.inputs)
        for output, label in enumerate(model.classes or [None]):
            yield name, node.number, "intercept", leaf.values[output], *bounds, None, None, label
            for term in terms:
                item = model.inputs[term.input]
                numbers = term.coefficients[output], term.low, term.high, item.if_null
                yield name, node.number, words[term.input], *numbers, columns[item.feature], label
