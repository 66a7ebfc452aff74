"""What the compiler and the reports take for granted, and an XSD cannot say."""

from murena.model.features import (
    Aggregate,
    Comparison,
    Condition,
    Feature,
    Ratio,
    Reading,
    Reduction,
    Ref,
    Value,
    aggregates_of,
    paths_of,
    refs_of,
)
from murena.model.model import Model, Profile
from murena.model.schema import Kind, Path, Table, anchor_of
from murena.model.scope import Scope
from murena.model.tree import Branch, Leaf
from murena.model.xml.spelling import broken

_MOMENTS = {kind for kind in Kind if kind.is_moment}
_NUMBERS = set(Kind) - {Kind.TEXT, Kind.OTHER}
_READS = {  # how many columns, of which kinds; the calendar's readings take one moment
    Reading.NUMBER: (1, _NUMBERS),
    Reading.CATEGORY: (1, set(Kind)),
    Reading.PRODUCT: (2, _NUMBERS),
    Reading.GAP: (2, _MOMENTS),
}
_SHORTEST, _LONGEST = 1e-6, 1e15  # seconds


class _Unsound(Exception):
    pass


def check(model: Model) -> None:
    place = "the scope"
    try:
        _scope(model.scope)
        for number, (feature, profile) in enumerate(zip(model.features, model.profiles, strict=True), 1):
            place = f"feature {number}"
            _feature(feature, model.scope)
            _profile(profile, feature)
        for number, item in enumerate(model.inputs, 1):
            place = f"input {number}"
            is_category = model.features[item.feature].is_category
            _need(item.form == "missing" or is_category == (item.form == "category"), "its form must fit its feature")
            _need((item.category is not None) == (item.form == "category"), "just the form category names a category")
        place = "the model"
        outputs = _outputs(model)
        labels = None if model.boosted or not model.classes else {*model.classes, *dict(model.hierarchy)}
        for number, root in enumerate(model.trees, 1):
            place = f"tree {number}"
            _branch(root, model, outputs, labels)
        if model.interval:
            place = "the interval"
            _branch(model.interval, model, 2, None)
    except _Unsound as error:
        raise broken(f"in {place}, {error}") from None


def _need(holds: object, rule: str) -> None:
    if not holds:
        raise _Unsound(rule)


def _scope(scope: Scope) -> None:
    own = [*scope.key, *filter(None, [scope.as_of])]
    _need(all(column.table == scope.table for column in own), "the key and the as-of time must be the target table's")
    _need(len(set(scope.key)) == len(scope.key), "the key must not repeat a column")
    times = [*filter(None, [scope.as_of]), *scope.times, *(ref.column for ref in scope.borrowed_times)]
    _need(all(column.kind.is_moment for column in times), "a time must be a date or a timestamp")
    _need(scope.target not in times, "the target must not be a time")
    _need(scope.as_of or not (times or scope.label_delay), "times and a label delay need an as-of time")
    _need(len({column.table for column in scope.times}) == len(scope.times), "a table has at most one time")
    _need(not scope.label_delay or _SHORTEST <= scope.label_delay <= _LONGEST, "the label delay is out of range")
    for ref in scope.borrowed_times:
        _need(ref.path, "a borrowed time needs a path")
        _need(_end(ref.path, ref.path[0].start[0].table, scope) == ref.column.table, "a path must end at its column")
        _need(anchor_of(ref.path) == ref.path, "a time is borrowed along to-one arcs only")
    for path in scope.hubs:
        _end(path, scope.table, scope)


def _end(path: Path, table: Table, scope: Scope) -> Table:
    for arc in path:
        _need(
            arc.start[0].table == table, "a path must lead from the target table, each arc starting where the last ends"
        )
        _need(scope.target not in (*arc.start, *arc.end), "no arc may join on the target")
        table = arc.table
    return table


def _feature(feature: Feature, scope: Scope) -> None:
    for path in paths_of(feature):
        _end(path, scope.table, scope)
    for ref in refs_of(feature):
        _ref(ref, scope)
    if isinstance(feature, Value):
        _value(feature)
        _need(all(anchor_of(ref.path) == ref.path for ref in feature.refs), "a bare value follows to-one arcs only")
    for aggregate in aggregates_of(feature):
        _aggregate(aggregate, scope)
        _need(not (isinstance(feature, Ratio) and aggregate.is_category), "a ratio divides numbers only")


def _ref(ref: Ref, scope: Scope) -> None:
    _need((ref.path[-1].table if ref.path else scope.table) == ref.column.table, "a path must end at its column")
    if ref.column == scope.target:
        _need(ref.path, "a row must not read its own target")
        _need(scope.as_of and scope.label_delay is not None, "other rows' targets need a label delay")


def _value(value: Value) -> None:
    count, kinds = _READS.get(value.reading, (1, _MOMENTS))
    fits = len(value.refs) == count and all(ref.column.kind in kinds for ref in value.refs)
    _need(fits, f"the reading {value.reading} does not fit its columns")


def _aggregate(aggregate: Aggregate, scope: Scope) -> None:
    graph, reduction = aggregate.graph, aggregate.reduction
    _need(graph.path and graph.path[-1].to_many, "a graph's path must end in a to-many arc")
    _need(reduction.takes_value == (aggregate.value is not None), f"the value does not fit {reduction}")
    if aggregate.value and aggregate.value.is_category:
        _need(reduction in (Reduction.DISTINCT, Reduction.LATEST), f"{reduction} needs a number")
    for value in aggregate.values:
        _value(value)
        for ref in value.refs:
            shared = max(length for length in range(len(graph.path) + 1) if ref.path[:length] == graph.path[:length])
            hangs = shared > len(anchor_of(graph.path)) and not any(arc.to_many for arc in ref.path[shared:])
            _need(hangs, "a column must hang off its graph's path, past the first to-many arc and by to-one arcs")
    for condition in graph.conditions:
        _need(_fits(condition), f"the comparison {condition.comparison} does not fit its value and operand")
    if reduction.needs_time or graph.window is not None:
        _need(scope.as_of and scope.is_dated(graph.path), "windows and recency need an as-of time and a dated path")
    _need(graph.window is None or _SHORTEST <= graph.window <= _LONGEST, "the window is out of range")


def _fits(condition: Condition) -> bool:
    if condition.comparison is Comparison.MISSING:
        return condition.operand is None
    if condition.value.is_category:
        return isinstance(condition.operand, str) and condition.comparison in (Comparison.EQUAL, Comparison.OTHER)
    return isinstance(condition.operand, float)


def _profile(profile: Profile, feature: Feature) -> None:
    _need(not (profile.edges if feature.is_category else profile.categories), "the profile's bins must fit its kind")
    _need(list(profile.edges) == sorted(profile.edges), "the profile's edges must ascend")
    bins = len(profile.edges) + len(profile.categories) + 2
    _need(len(profile.shares) in (0, bins), f"the profile needs {bins} shares")
    _need(len(profile.effects) in (0, len(profile.shares)), "the profile needs an effect for each share")
    _need(all(share >= 0 for share in profile.shares), "no share is negative")


def _outputs(model: Model) -> int:
    """Checks what goes with the task, and gives the number of values in a leaf."""
    classes, confusion = len(model.classes), model.validation.confusion
    _need(model.boosted or len(model.trees) == 1, "several trees must be boosted")
    _need(
        not confusion or {len(confusion), *map(len, confusion)} == {classes},
        "the confusion matrix must fit the classes",
    )
    if not classes:
        _need(model.bounds and not model.hierarchy, "a regression has bounds and no hierarchy")
        _need(model.scope.target.kind in _NUMBERS, "a regression needs a numeric target")
        return 1
    _need(not (model.bounds or model.interval), "a classification has no bounds and no interval")
    _need(len(set(model.classes)) == classes, "the classes must differ")
    _hierarchy(model.hierarchy)
    return classes


def _hierarchy(pairs: tuple[tuple[str, str | None], ...]) -> None:
    parents = dict(pairs)
    _need(len(parents) == len(pairs), "a label has one parent")
    rooted: set[str | None] = {None}
    for start in parents:
        climbed: set[str] = set()
        label: str | None = start
        while label is not None and label not in rooted:
            _need(label not in climbed, "the hierarchy must not have a cycle")
            climbed.add(label)
            label = parents.get(label)
        rooted.update(climbed)


def _branch(branch: Branch, model: Model, outputs: int, labels: set[str] | None) -> None:
    """`labels` is given for a single classification tree, whose leaves each name one."""
    end = branch.end
    _need(all(len(step.slopes) == outputs for step in branch.steps), "a regression node needs a slope for each output")
    _need(labels is None or not branch.steps, "a single classification tree has no regression nodes")
    if isinstance(end, Leaf):
        _need(len(end.values) == outputs, "a leaf needs a value for each output")
        if labels is not None:
            _need(end.label in labels and end.probability is not None, "a leaf needs a known label and a probability")
        return
    is_category = model.features[end.test.feature].is_category
    _need(end.test.threshold is None if is_category else not end.test.categories, "a test must fit its feature's kind")
    _branch(end.yes, model, outputs, labels)
    _branch(end.no, model, outputs, labels)
