"""XML as a model. Nothing in the file is trusted, and its SQL is never read."""

from collections.abc import Callable, Iterable, Iterator
from itertools import count
from typing import Any, Generic, TypeVar, cast, get_args, get_type_hints

from lxml.etree import _Element as Element

from murena.errors import InputError
from murena.model.features import (
    Aggregate,
    Comparison,
    Condition,
    Feature,
    Graph,
    Ratio,
    Reading,
    Reduction,
    Ref,
    Value,
)
from murena.model.model import Model, Profile, Validation
from murena.model.options import REPEATABLE, Options
from murena.model.schema import Arc, Column, Kind, Link, Path, Table
from murena.model.scope import Scope
from murena.model.tree import Branch, Input, Leaf, Split, Step, Test
from murena.model.xml.checks import check
from murena.model.xml.document import parse
from murena.model.xml.spelling import broken, unescaped

MAX_DEPTH = 64
MAX_STEPS = 2000
MAX_NUMBER = 1e150  # so that no product of two overflows, which PostgreSQL treats as an error

T = TypeVar("T")


def from_xml(data: bytes | str) -> Model:
    """A model that the compiler can trust, or ModelFileError.

    `options.where`, `options.filter` and `scope.filters` come back as the file has them. They are SQL, so the caller
    must not run them unless it trusts the file.
    """
    root = parse(data)
    declared = _Declarations(root)
    features = _Ids(root.iterfind("features/feature"), count())
    inputs = _Ids(root.iterfind("inputs/input"), count())
    numbers, interval, bounds = count(1), root.find("interval"), root.find("bounds")
    model = Model(
        options=_options(root),
        scope=declared.scope(_child(root, "scope")),
        rows=_get(root, "rows", int),
        features=tuple(declared.feature(each[0]) for each in root.iterfind("features/feature")),
        profiles=tuple(map(_profile, root.iterfind("features/feature/profile"))),
        inputs=tuple(_input(each, features) for each in root.iterfind("inputs/input")),
        trees=tuple(_Tree(each, numbers, features, inputs).read() for each in root.iterfind("trees/tree")),
        validation=_validation(_child(root, "validation")),
        boosted=_get(_child(root, "trees"), "boosted", _flag),
        bounds=None if bounds is None else _range(bounds),
        interval=None if interval is None else _Tree(interval, count(1), features, inputs).read(),
        classes=_texts(root, "class"),
        hierarchy=tuple(
            (_get(each, "label", unescaped), _maybe(each, "parent", unescaped)) for each in root.iterfind("is-a")
        ),
        notes=_texts(root, "note"),
    )
    if model.task != root.get("task"):
        raise broken("a classification lists its classes, and a regression has none")
    check(model)
    return model


def name_in(data: bytes | str) -> str | None:
    """The name that the model was exported under."""
    return _maybe(parse(data), "name", unescaped)


class _Ids(Generic[T]):
    """What each element's id stands for."""

    def __init__(self, elements: Iterable[Element], meanings: Iterable[T]) -> None:
        self._meanings: dict[str, T] = {}
        for element, meaning in zip(elements, meanings, strict=False):
            if (name := _get(element, "id", str)) in self._meanings:
                raise _at(element, f"{name} is declared twice")
            self._meanings[name] = meaning

    def one(self, name: str) -> T:
        if name not in self._meanings:
            raise ValueError(f"{name} is not declared")
        return self._meanings[name]

    def many(self, names: str) -> tuple[T, ...]:
        return tuple(map(self.one, names.split()))


class _Declarations:
    """The file's tables, columns and links, and all that is made of them."""

    def __init__(self, root: Element) -> None:
        tables, links = root.findall("tables/table"), root.findall("links/link")
        self._tables = _Ids(tables, map(_table, tables))
        columns = [
            Column(_table(table), _get(each, "name", unescaped), _get(each, "kind", Kind))
            for table in tables
            for each in table
        ]
        # Otherwise the target could be read under another kind.
        if len({(column.table, column.name) for column in columns}) < len(columns):
            raise broken("a column is declared twice")
        self._columns = _Ids(root.iterfind("tables/table/column"), columns)
        self._links = _Ids(links, map(self._link, links))

    def scope(self, element: Element) -> Scope:
        return Scope(
            target=_get(element, "target", self._columns.one),
            key=_get(element, "key", self._columns.many),
            as_of=_maybe(element, "as-of", self._columns.one),
            times=_get(element, "times", self._columns.many),
            borrowed_times=tuple(map(self._ref, element.iterfind("borrowed-time"))),
            label_delay=_maybe(element, "label-delay", _number),
            filters=tuple(
                (_get(each, "table", self._tables.one), _get(each, "condition", unescaped))
                for each in element.iterfind("filter")
            ),
            hubs=frozenset(_get(each, "path", self._path) for each in element.iterfind("hub")),
        )

    def feature(self, element: Element) -> Feature:
        if element.tag == "ratio":
            return Ratio(*map(self._aggregate, element))
        return self._value(element) if element.tag == "value" else self._aggregate(element)

    def _aggregate(self, element: Element) -> Aggregate:
        graph, value = element[0], element.find("value")
        return Aggregate(
            Graph(
                _get(graph, "path", self._path), tuple(map(self._condition, graph)), _maybe(graph, "window", _number)
            ),
            _get(element, "reduction", Reduction),
            None if value is None else self._value(value),
        )

    def _condition(self, element: Element) -> Condition:
        text, number = _maybe(element, "text", unescaped), _maybe(element, "number", _number)
        if text is not None and number is not None:
            raise _at(element, "a condition has a text or a number, not both")
        return Condition(
            self._value(element[0]), _get(element, "comparison", Comparison), number if text is None else text
        )

    def _value(self, element: Element) -> Value:
        return Value(_get(element, "reading", Reading), tuple(map(self._ref, element)))

    def _ref(self, element: Element) -> Ref:
        return Ref(_get(element, "path", self._path), _get(element, "column", self._columns.one))

    def _path(self, text: str) -> Path:
        arcs = (arc.split(":") for arc in text.split())
        return tuple(Arc(self._links.one(link), direction == "down") for direction, link in arcs)

    def _link(self, element: Element) -> Link:
        child, parent = (_get(element, side, self._columns.many) for side in ("child", "parent"))
        if len(child) != len(parent) or any(len({column.table for column in side}) != 1 for side in (child, parent)):
            raise _at(element, "a link joins columns of one table to as many columns of one table")
        return Link(child, parent, _get(element, "unique", _flag))


class _Tree:
    """Nodes come in the order in which the tree is printed: a parent, its yes side, then its no side."""

    def __init__(self, tree: Element, numbers: Iterator[int], features: _Ids[int], inputs: _Ids[int]) -> None:
        self._tree, self._nodes = tree, iter(tree)
        self._numbers, self._features, self._inputs = numbers, features, inputs

    def read(self) -> Branch:
        root = self._branch(None, None, 0, 0)
        if (extra := next(self._nodes, None)) is not None:
            raise _at(extra, "this node comes after the tree's last leaf")
        return root

    def _branch(self, parent: int | None, side: str | None, depth: int, steps_above: int) -> Branch:
        element, number = self._next(parent, side)
        rows = _get(element, "rows", int)
        steps: list[Step] = []
        while element.tag == "regression":
            steps.append(Step(_get(element, "input", self._inputs.one), _get(element, "slopes", _numbers)))
            element, number = self._next(number, None)
            if _get(element, "rows", int) != rows:
                raise _at(element, "a regression node's child has the same rows")
        if depth > MAX_DEPTH or (steps_above := steps_above + len(steps)) > MAX_STEPS:
            raise _at(element, f"at most {MAX_DEPTH} splits and {MAX_STEPS} regression nodes may lie above a leaf")
        if element.tag == "leaf":
            return Branch(rows, tuple(steps), self._leaf(element))
        yes, no = (self._branch(number, each, depth + 1, steps_above) for each in ("yes", "no"))
        return Branch(rows, tuple(steps), Split(self._test(element), yes, no))

    def _next(self, parent: int | None, side: str | None) -> tuple[Element, int]:
        element, number = next(self._nodes, None), next(self._numbers)
        if element is None:
            raise _at(self._tree, f"node {parent} lacks a child")
        if (_get(element, "node", int), _maybe(element, "parent", int), element.get("side")) != (number, parent, side):
            place = f"the {side or 'only'} child of node {parent}" if parent else "a root"
            raise _at(element, f"node {number}, {place}, must come here")
        return element, number

    def _test(self, element: Element) -> Test:
        return Test(
            _get(element, "feature", self._features.one),
            _maybe(element, "threshold", _number),
            _texts(element, "category"),
            _get(element, "null-passes", _flag),
        )

    def _leaf(self, element: Element) -> Leaf:
        return Leaf(
            _get(element, "values", _numbers),
            tuple((_get(each, "input", self._inputs.one), *_range(each)) for each in element.iterchildren("range")),
            _maybe(element, "label", unescaped),
            _maybe(element, "probability", _number),
            _maybe(element, "support", _number),
        )


def _options(root: Element) -> Options:
    readers: dict[type, Callable[[str], object]] = {str: unescaped, int: int, float: _number, bool: _flag}
    hints = get_type_hints(Options)
    given: dict[str, Any] = {}
    for element in root.iterfind("options/option"):
        name = _get(element, "name", str)
        if name not in hints or (name in given and name not in REPEATABLE):
            raise _at(element, f"the option {name} is unknown, or given twice")
        value = _get(element, "value", readers[(*get_args(hints[name]), hints[name])[0]])
        if name in REPEATABLE:
            given.setdefault(name, []).append(value)
        else:
            given[name] = value
    if "target" not in given:
        raise broken("the option target is missing")
    try:
        return Options(**given)
    except InputError as error:
        raise broken(str(error)) from None


def _table(element: Element) -> Table:
    return Table(_get(element, "schema", unescaped), _get(element, "name", unescaped))


def _profile(element: Element) -> Profile:
    edges, shares, effects = (_get(element, name, _numbers) for name in ("edges", "shares", "effects"))
    return Profile(_get(element, "importance", _number), edges, _texts(element, "category"), shares, effects)


def _input(element: Element, features: _Ids[int]) -> Input:
    return Input(
        _get(element, "feature", features.one),
        cast(Any, element.get("form")),
        *_range(element),
        if_null=_get(element, "if-null", _number),
        category=_maybe(element, "category", unescaped),
        mean=_get(element, "mean", _number),
    )


def _validation(element: Element) -> Validation:
    scores, baseline = (
        {_get(each, "name", unescaped): _get(each, "value", float) for each in element.iterfind(tag)}
        for tag in ("score", "baseline")
    )
    return Validation(
        _get(element, "method", unescaped),
        _get(element, "rows", int),
        scores,
        baseline,
        tuple(
            _get(each, "counts", lambda text: tuple(map(int, text.split()))) for each in element.iterfind("confusion")
        ),
        tuple(map(_calibration, element.iterfind("calibration"))),
    )


def _calibration(element: Element) -> tuple[float, float, float, float]:
    rows, predicted, actual, deviation = (
        _get(element, name, _number) for name in ("rows", "predicted", "actual", "deviation")
    )
    return rows, predicted, actual, deviation


def _range(element: Element) -> tuple[float, float]:
    low, high = _get(element, "low", _number), _get(element, "high", _number)
    if low > high:
        raise _at(element, "low is above high")
    return low, high


def _texts(parent: Element, tag: str) -> tuple[str, ...]:
    return tuple(_get(each, "value", unescaped) for each in parent.iterchildren(tag))


def _number(text: str) -> float:
    if not abs(number := float(text)) <= MAX_NUMBER:
        raise ValueError(f"{text} is not a number of at most {MAX_NUMBER} in size")
    return number


def _numbers(text: str) -> tuple[float, ...]:
    return tuple(map(_number, text.split()))


def _flag(text: str) -> bool:
    if text not in ("true", "false"):
        raise ValueError(f"{text} is neither true nor false")
    return text == "true"


def _child(parent: Element, tag: str) -> Element:
    return next(parent.iterchildren(tag))


def _get(element: Element, name: str, read: Callable[[str], T]) -> T:
    """The XSD lets only lists be left out here, and then they are empty."""
    try:
        return read(element.get(name, ""))
    except ValueError as error:
        raise _at(element, f"in {name}, {error}") from None


def _maybe(element: Element, name: str, read: Callable[[str], T]) -> T | None:
    return None if element.get(name) is None else _get(element, name, read)


def _at(element: Element, cause: str) -> Exception:
    return broken(f"{cause} (<{element.tag}>, line {element.sourceline})")
