"""Features, tests and numbers in words."""

import datetime
import math
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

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
    paths_of,
)
from murena.model.model import Model
from murena.model.schema import Arc, Column, Path, Table
from murena.model.scope import DAY, Scope
from murena.model.tree import Input, Route, Test

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ufffe\uffff]")
_SIGNS = {Comparison.EQUAL: "=", Comparison.OTHER: "<>", Comparison.AT_MOST: "<=", Comparison.ABOVE: ">"}
_VERBS = {Reduction.SINCE_LAST: "days_since_last", Reduction.SINCE_FIRST: "days_since_first"}
_KEEP_UNIT = (Reduction.AVG, Reduction.MIN, Reduction.MAX, Reduction.LATEST)


def printable(text: str) -> str:
    """Text that cannot move a terminal's cursor or break a line."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def name(text: str) -> str:
    """A name as the user would type it."""
    plain = text and text == text.strip() and not set(text) & set('."=')
    return printable(text if plain else '"' + text.replace('"', '""') + '"')


def table_name(table: Table) -> str:
    return name(table.name) if table.schema == "public" else f"{name(table.schema)}.{name(table.name)}"


def column_name(column: Column) -> str:
    return f"{table_name(column.table)}.{name(column.name)}"


def quoted(text: str) -> str:
    return "'" + printable(text).replace("'", "''") + "'"


def exact(number: float) -> str:
    """Every digit, so that distinct thresholds never print alike."""
    return repr(float(number)).removesuffix(".0")


def rounded(number: float, digits: int = 4) -> str:
    if 10 ** (digits - 1) <= abs(number) < 1e15:
        return f"{number:,.0f}"
    return f"{number + 0.0:,.{digits}g}"  # the sum turns -0 into 0


def counted(count: int, one: str, many: str | None = None) -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def duration(seconds: float) -> str:
    units = (("day", DAY), ("hour", 3600), ("minute", 60))
    unit, size = next(((unit, size) for unit, size in units if seconds % size == 0), ("second", 1))
    return f"{exact(seconds / size)} {unit}{'' if seconds == size else 's'}"


class Wording:
    """Words for a set of features. A table gets its schema, and an arc its columns, only where they are needed."""

    def __init__(self, scope: Scope, features: Iterable[Feature]) -> None:
        self._home = scope.table
        paths = {path for feature in features for path in paths_of(feature)}
        arcs = {arc for path in paths for arc in path}
        # An arc down by several columns may be a shortcut, and names them, unless they only extend the way there.
        self._matching = {
            arc
            for path in paths
            for arc, known in zip(path, [scope.key, *(each.end for each in path)], strict=False)
            if arc.down and len(arc.start) > 1 and not _extends(arc, known)
        }
        self._names = Counter(table.name for table in {self._home, *(arc.table for arc in arcs)})
        self._ways = Counter((arc.start[0].table, arc.table) for arc in arcs)

    def feature(self, feature: Feature) -> str:
        if isinstance(feature, Value):
            return self.value(feature, ())
        if isinstance(feature, Ratio):
            top, bottom = feature.numerator, feature.denominator
            if top.reduction is Reduction.COUNT and bottom == Aggregate(
                Graph(top.graph.path, window=top.graph.window), Reduction.COUNT
            ):
                return self.feature(top).replace("count(", "share(", 1)
            return f"({self.feature(top)}) / ({self.feature(bottom)})"
        graph, verb = feature.graph, _VERBS.get(feature.reduction, feature.reduction)
        subject = (
            self.value(feature.value, graph.path, is_subject=True) if feature.value else self._stop(graph.path[-1])
        )
        own = all(ref.path == graph.path for ref in feature.value.refs) if feature.value else True
        return f"{verb}({subject}){self._selection(graph, graph.path[:-1] if own else graph.path)}"

    def graph(self, graph: Graph) -> str:
        return self._stop(graph.path[-1]) + self._selection(graph, graph.path[:-1])

    def path(self, path: Path) -> str:
        return " > ".join(map(self._stop, path))

    def value(self, value: Value, along: Path, *, is_subject: bool = False) -> str:
        """Only an aggregate's subject says by which columns the rows `along` were matched."""
        refs = [self._ref(ref, along, is_subject and not place) for place, ref in enumerate(value.refs)]
        match value.reading:
            case Reading.NUMBER | Reading.CATEGORY:
                return refs[0]
            case Reading.PRODUCT:
                return " * ".join(refs)
            case Reading.GAP:
                return f"days({refs[1]} to {refs[0]})"
        return f"{value.reading}({refs[0]})"

    def condition(self, condition: Condition, along: Path) -> str:
        subject, operand = self.value(condition.value, along), condition.operand
        if operand is None:
            return f"{subject} is null"
        shown = quoted(operand) if isinstance(operand, str) else _threshold(condition.value, operand)
        return f"{subject} {_SIGNS[condition.comparison]} {shown}"

    def _selection(self, graph: Graph, via: Path) -> str:
        text = f" via {self.path(via)}" if via else ""
        if graph.conditions:
            text += " where " + " and ".join(self.condition(each, graph.path) for each in graph.conditions)
        return text + (f" in the last {duration(graph.window)}" if graph.window else "")

    def _ref(self, ref: Ref, along: Path, in_full: bool) -> str:
        if not ref.path:
            return name(ref.column.name)
        if ref.path == along and along[-1] in self._matching and not in_full:
            return f"{name(ref.column.table.name)}.{name(ref.column.name)}"
        shared = next((n for n in range(len(ref.path) - 1, 0, -1) if ref.path[:n] == along[:n]), 0)
        return ".".join([*map(self._stop, ref.path[shared:]), name(ref.column.name)])

    def _stop(self, arc: Arc) -> str:
        text = table_name(arc.table) if self._names[arc.table.name] > 1 else name(arc.table.name)
        if arc in self._matching:
            pairs = (dict.fromkeys((far.name, near.name)) for far, near in zip(arc.end, arc.start, strict=True))
            return f"{text}[same {', '.join(' as '.join(map(name, pair)) for pair in pairs)}]"
        start = arc.start[0].table
        if self._ways[start, arc.table] > 1 or start == arc.table:
            columns = ", ".join(name(column.name) for column in arc.link.child)
            return f"{text}[{'by ' if arc.down else ''}{columns}]"
        return text


class ModelWording(Wording):
    """Words for the parts of one model."""

    def __init__(self, model: Model) -> None:
        super().__init__(model.scope, model.features)
        self._model = model
        self.features = [self.feature(feature) for feature in model.features]

    def input(self, item: Input) -> str:
        subject = self.features[item.feature]
        match item.form:
            case "capped":
                return f"least({subject}, {exact(item.high)})"
            case "category":
                return f"[{subject} = {quoted(item.category or '')}]"
            case "missing":
                return f"[{self._enclosed(item.feature)} is null]"
        return subject

    def test(self, test: Test, passes: bool = True) -> str:
        feature, subject = self._model.features[test.feature], self._enclosed(test.feature)
        if isinstance(feature, Aggregate) and tests_presence(feature, test):
            return f"has {'no' if passes else 'some'} {self.graph(feature.graph)}"
        if test.threshold is not None:
            text = f"{subject} {'<=' if passes else '>'} {_threshold(feature, test.threshold)}"
        elif len(test.categories) == 1:
            text = f"{subject} {'=' if passes else '<>'} {quoted(test.categories[0])}"
        elif test.categories:
            text = f"{subject} {'in' if passes else 'not in'} ({', '.join(map(quoted, test.categories))})"
        else:
            return f"{subject} is {'' if passes else 'not '}null"
        return text + self._or_null(test, passes)

    def route(self, route: Route) -> list[str]:
        return [self.last_test(route[:length]) for length in range(1, len(route) + 1)]

    def last_test(self, route: Route) -> str:
        """Without "or null" where an earlier test has sent the NULLs elsewhere."""
        *earlier, (test, passes) = route
        if any(each.feature == test.feature and each.null_passes != outcome for each, outcome in earlier):
            test = replace(test, null_passes=not passes)
        return self.test(test, passes)

    def conditions(self, route: Route) -> list[str]:
        """A route with all the tests of one feature merged into one."""
        features = dict.fromkeys(test.feature for test, _ in route)
        return [self._merged(number, tuple(each for each in route if each[0].feature == number)) for number in features]

    def threshold(self, feature: int, number: float) -> str:
        return _threshold(self._model.features[feature], number)

    def shown(self, feature: int, value: float | str | None) -> str:
        """One row's value of a feature."""
        if value is None or isinstance(value, str):
            return "null" if value is None else printable(value)
        return _moment(self._model.features[feature], value) or rounded(value)

    def _merged(self, number: int, route: Route) -> str:
        passed, failed = [test for test, passes in route if passes], [test for test, passes in route if not passes]
        null_stays = all(test.null_passes == passes for test, passes in route)
        low = max((test.threshold for test in failed if test.threshold is not None), default=None)
        if not passed:
            barred = tuple(dict.fromkeys(category for test in failed for category in test.categories))
            return self.test(Test(number, low, barred, not null_stays), passes=False)
        high = min(-math.inf if test.threshold is None else test.threshold for test in passed)
        if high > (-math.inf if low is None else low):
            test = Test(number, high, null_passes=null_stays)
            if low is None:
                return self.test(test)
            above, at_most = self.threshold(number, low), self.threshold(number, high)
            return f"{above} < {self._enclosed(number)} <= {at_most}{self._or_null(test, True)}"
        kept = [each for each in passed[0].categories if all((each in test.categories) == on for test, on in route)]
        return self.test(Test(number, None, tuple(kept), null_stays))

    def _or_null(self, test: Test, passes: bool) -> str:
        shares = self._model.profiles[test.feature].shares
        return " or null" if shares and shares[0] and passes == test.null_passes else ""

    def _enclosed(self, number: int) -> str:
        text = self.features[number]
        return f"({text})" if " where " in text or " > " in text else text


def _extends(arc: Arc, known: tuple[Column, ...]) -> bool:
    return {*known} <= {*arc.start} and [each.name for each in arc.start] == [each.name for each in arc.end]


def tests_presence(feature: Feature, test: Test) -> bool:
    counts = isinstance(feature, Aggregate) and feature.reduction in (Reduction.EXISTS, Reduction.COUNT)
    return counts and test.threshold is not None and 0 <= test.threshold < 1


def is_moment(feature: Feature) -> bool:
    """Whether its numbers are days since 1970."""
    if isinstance(feature, Aggregate) and feature.value and feature.reduction in _KEEP_UNIT:
        feature = feature.value
    return isinstance(feature, Value) and feature.reading is Reading.NUMBER and feature.refs[0].column.kind.is_moment


def _moment(feature: Feature, number: float) -> str | None:
    if not (is_moment(feature) and -700_000 < number < 2_900_000):
        return None
    return (datetime.datetime(1970, 1, 1) + datetime.timedelta(days=number)).isoformat(" ").removesuffix(" 00:00:00")


def _threshold(feature: Feature, number: float) -> str:
    return quoted(moment) if (moment := _moment(feature, number)) else exact(number)
