"""A model as XML."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from itertools import groupby
from operator import itemgetter

from lxml import etree
from lxml.etree import _Element as Element

from murena.model.features import Aggregate, Feature, Ratio, Ref, Value
from murena.model.model import Model, Profile, Validation
from murena.model.options import Options
from murena.model.schema import Column, Link, Path, Table
from murena.model.scope import Scope
from murena.model.tree import Node, Split, Step, nodes_of
from murena.model.wording import ModelWording
from murena.model.xml.spelling import FORMAT, escaped, spelled


def to_xml(model: Model, node_sql: Mapping[int, str] | None = None, name: str | None = None) -> str:
    """`node_sql` is written beside the nodes for people to read. `name` is the default for an import."""
    root = etree.Element("model")
    _set(root, format=FORMAT, name=name, task=model.task, rows=model.rows)
    _options(_add(root, "options"), model.options)
    declared = _Declarations(_add(root, "tables"), _add(root, "links"))
    declared.scope(root, model.scope)

    features, words = _add(root, "features"), ModelWording(model)
    for number, (feature, profile) in enumerate(zip(model.features, model.profiles, strict=True)):
        element = _add(features, "feature", id=f"f{number + 1}", reads=words.features[number])
        declared.feature(element, feature)
        _profile(element, profile)
    inputs = _add(root, "inputs")
    for number, item in enumerate(model.inputs):
        _add(inputs, "input", id=f"i{number + 1}", **asdict(item) | {"feature": f"f{item.feature + 1}"})

    if model.bounds:
        _add(root, "bounds", low=model.bounds[0], high=model.bounds[1])
    _texts(root, "class", model.classes)
    for label, parent in model.hierarchy:
        _add(root, "is-a", label=label, parent=parent)
    trees = _add(root, "trees", boosted=model.boosted)
    for _, nodes in groupby(model.nodes(), itemgetter(0)):
        _nodes(_add(trees, "tree"), (node for _, node in nodes), node_sql or {})
    if model.interval:
        _nodes(_add(root, "interval"), nodes_of(model.interval), {})
    _validation(root, model.validation)
    _texts(root, "note", model.notes)
    # With no encoding declared, the file stays true when an editor saves it as UTF-16.
    return '<?xml version="1.0"?>\n' + etree.tostring(root, encoding="unicode", pretty_print=True)


class _Declarations:
    """Writes what mentions tables, columns and links, and declares each of those at its first mention."""

    def __init__(self, tables: Element, links: Element) -> None:
        self._table_list, self._link_list = tables, links
        self._tables: dict[Table, Element] = {}
        self._columns: dict[Column, str] = {}
        self._links: dict[Link, str] = {}

    def scope(self, parent: Element, scope: Scope) -> None:
        element = _add(
            parent,
            "scope",
            target=self._column(scope.target),
            key=[*map(self._column, scope.key)],
            as_of=scope.as_of and self._column(scope.as_of),
            times=[*map(self._column, scope.times)] or None,
            label_delay=scope.label_delay,
        )
        for ref in scope.borrowed_times:
            self._ref(element, "borrowed-time", ref)
        for table, condition in scope.filters:
            _add(element, "filter", table=self._table(table).get("id"), condition=condition)
        for path in sorted(scope.hubs):
            _add(element, "hub", path=self._path(path))

    def feature(self, parent: Element, feature: Feature) -> None:
        match feature:
            case Value(reading, refs):
                element = _add(parent, "value", reading=reading)
                for ref in refs:
                    self._ref(element, "ref", ref)
            case Aggregate(graph, reduction, value):
                element = _add(parent, "aggregate", reduction=reduction)
                selection = _add(element, "graph", path=self._path(graph.path), window=graph.window)
                for condition in graph.conditions:
                    operand = {"text" if isinstance(condition.operand, str) else "number": condition.operand}
                    self.feature(
                        _add(selection, "condition", comparison=condition.comparison, **operand), condition.value
                    )
                if value:
                    self.feature(element, value)
            case Ratio(numerator, denominator):
                element = _add(parent, "ratio")
                self.feature(element, numerator)
                self.feature(element, denominator)

    def _ref(self, parent: Element, tag: str, ref: Ref) -> None:
        _add(parent, tag, path=self._path(ref.path) or None, column=self._column(ref.column))

    def _path(self, path: Path) -> list[str]:
        return [f"{'down' if arc.down else 'up'}:{self._link(arc.link)}" for arc in path]

    def _link(self, link: Link) -> str:
        if link not in self._links:
            self._links[link] = f"l{len(self._links) + 1}"
            child, parent = [*map(self._column, link.child)], [*map(self._column, link.parent)]
            _add(self._link_list, "link", id=self._links[link], child=child, parent=parent, unique=link.unique)
        return self._links[link]

    def _column(self, column: Column) -> str:
        if column not in self._columns:
            self._columns[column] = f"c{len(self._columns) + 1}"
            _add(self._table(column.table), "column", id=self._columns[column], name=column.name, kind=column.kind)
        return self._columns[column]

    def _table(self, table: Table) -> Element:
        if table not in self._tables:
            self._tables[table] = _add(self._table_list, "table", id=f"t{len(self._tables) + 1}", **asdict(table))
        return self._tables[table]


def _options(parent: Element, options: Options) -> None:
    for name, given in asdict(options).items():
        for value in given if isinstance(given, tuple) else [given]:
            if value is not None:
                _add(parent, "option", name=name, value=value)


def _profile(parent: Element, profile: Profile) -> None:
    lists = {"edges": profile.edges or None, "shares": profile.shares or None, "effects": profile.effects or None}
    _texts(_add(parent, "profile", importance=profile.importance, **lists), "category", profile.categories)


def _nodes(tree: Element, nodes: Iterable[Node], node_sql: Mapping[int, str]) -> None:
    splits = set()
    for node in nodes:
        side = ("yes" if node.route[-1][1] else "no") if node.parent in splits else None
        element, content = (
            _add(tree, node.kind, node=node.number, parent=node.parent, side=side, rows=node.rows),
            node.content,
        )
        if isinstance(content, Step):
            _set(element, input=f"i{content.input + 1}", slopes=content.slopes)
        elif isinstance(content, Split):
            test = content.test
            splits.add(node.number)
            _set(element, feature=f"f{test.feature + 1}", threshold=test.threshold, null_passes=test.null_passes)
            _texts(element, "category", test.categories)
        else:
            _set(element, values=content.values, label=content.label)
            _set(element, probability=content.probability, support=content.support)
            for number, low, high in content.ranges:
                _add(element, "range", input=f"i{number + 1}", low=low, high=high)
        if node.number in node_sql:
            _add(element, "sql").text = escaped(node_sql[node.number])


def _validation(parent: Element, validation: Validation) -> None:
    element = _add(parent, "validation", method=validation.method, rows=validation.rows)
    for tag, scores in (("score", validation.scores), ("baseline", validation.baseline)):
        for name, value in scores.items():
            _add(element, tag, name=name, value=value)
    for counts in validation.confusion:
        _add(element, "confusion", counts=counts)
    for rows, predicted, actual, deviation in validation.calibration:
        _add(element, "calibration", rows=rows, predicted=predicted, actual=actual, deviation=deviation)


def _texts(parent: Element, tag: str, texts: Iterable[str]) -> None:
    for text in texts:
        _add(parent, tag, value=text)


def _add(parent: Element, tag: str, /, **attributes: object) -> Element:
    element = etree.SubElement(parent, tag)
    _set(element, **attributes)
    return element


def _set(element: Element, /, **attributes: object) -> None:
    for name, value in attributes.items():
        if value is not None:
            element.set(name.replace("_", "-"), spelled(value))
