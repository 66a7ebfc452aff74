"""The schema and selection graphs as trees of boxes, one box for each table on a path."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from murena.model.features import Aggregate, Feature, Value, aggregates_of, paths_of, refs_of
from murena.model.model import Model
from murena.model.schema import Arc, Path
from murena.model.tree import Route, Step
from murena.model.wording import ModelWording, duration, name, table_name, tests_presence


@dataclass
class Box:
    table: str
    arc: Arc | None = None
    absent: bool = False
    """No such row may exist."""
    lines: dict[str, str] = field(default_factory=dict)
    """Each text with its role: test, term, condition, column, target or time."""
    children: list["Box"] = field(default_factory=list)

    @property
    def join(self) -> str:
        return ", ".join(name(column.name) for column in self.arc.link.child) if self.arc else ""

    def at(self, path: Path) -> "Box":
        """The box at the end of a path, made if need be."""
        if not path:
            return self
        child = next((child for child in self.children if child.arc == path[0]), None)
        if child is None:
            self.children.append(child := Box(table_name(path[0].table), path[0]))
        return child.at(path[1:])


def schema(model: Model, features: Sequence[int]) -> Box:
    """The paths that the features walk, with the columns that they read."""
    scope = model.scope
    root = Box(table_name(scope.table), lines={f"{name(scope.target.name)} (target)": "target"})
    if scope.as_of:
        root.lines[f"{name(scope.as_of.name)} (as-of time)"] = "time"
    for feature in (model.features[number] for number in features):
        for path in paths_of(feature):
            root.at(path)
            for gate in scope.gates(path):
                root.at(gate.ref.path).lines[f"{name(gate.ref.column.name)} (time)"] = "time"
        for ref in refs_of(feature):
            root.at(ref.path).lines[name(ref.column.name)] = "column"
    return root


def selection(model: Model, words: ModelWording, route: Route, steps: Sequence[Step]) -> Box:
    """The graphs tested on the way to a branch, and those that it regresses on."""
    root = Box(table_name(model.scope.table))
    tested = dict.fromkeys(test.feature for test, _ in route)
    lines = [(number, text, "test") for number, text in zip(tested, words.conditions(route), strict=True)]
    lines += [(model.inputs[step.input].feature, words.input(model.inputs[step.input]), "term") for step in steps]
    # Two graphs over one path are about different rows, so each keeps boxes of its own.
    graphs: dict[object, Box] = {}
    for number, text, role in lines:
        feature = model.features[number]
        if isinstance(feature, Value):
            root.at(max((ref.path for ref in feature.refs), key=len)).lines[text] = role
        for aggregate in aggregates_of(feature):
            start = graphs.setdefault(aggregate.graph, Box(root.table))
            end = _draw(start, aggregate, words)
            end.lines[text] = role
            end.absent |= role == "test" and _rules_out_rows(feature, number, route)
    root.children += [child for start in graphs.values() for child in start.children]
    return root


def _draw(start: Box, aggregate: Aggregate, words: ModelWording) -> Box:
    graph = aggregate.graph
    end = start.at(graph.path)
    for ref in refs_of(aggregate):
        start.at(ref.path)
    for condition in graph.conditions:
        path = condition.value.refs[0].path
        start.at(path).lines[words.condition(condition, path)] = "condition"
    if graph.window:
        end.lines[f"in the last {duration(graph.window)}"] = "condition"
    return end


def _rules_out_rows(feature: Feature, number: int, route: Route) -> bool:
    return any(passes and test.feature == number and tests_presence(feature, test) for test, passes in route)
