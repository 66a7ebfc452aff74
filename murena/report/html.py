"""A model as one HTML file that loads nothing and runs nothing."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import count

import jinja2

from murena.model import wording
from murena.model.model import Model
from murena.model.tree import Branch, Leaf, Route, Split, Step, equation, leaves_of, nodes_of
from murena.model.wording import ModelWording
from murena.report import diagrams, phrases, plots

_TREES_SHOWN = 3
_PLOTS_SHOWN = 12
_BRANCHES_OPEN = 15


def page(model: Model, name: str, node_sql: Mapping[int, str] | None = None) -> str:
    """A whole document. `node_sql` is only asked for the nodes that are shown."""
    return _render("page.html", model, name, node_sql)


def fragment(model: Model, name: str, node_sql: Mapping[int, str] | None = None) -> str:
    """The same for a notebook: one element, whose styles reach nothing outside it."""
    return _render("report.html", model, name, node_sql)


@dataclass(frozen=True)
class _Shown:
    """A branch. All its nodes select the same rows, so they share one graph and one statement."""

    title: str
    first: int
    last: int
    rows: int
    steps: tuple[Step, ...]
    leaf: Leaf | None
    children: list["_Shown"]
    graph: diagrams.Box
    sql: str | None
    open: bool


@dataclass(frozen=True)
class _Effect:
    """An input's slope for all rows, against the slopes of the leaves that correct it."""

    input: int
    overall: float | None
    local: list[float]
    local_rows: int


def _render(template: str, model: Model, name: str, node_sql: Mapping[int, str] | None) -> str:
    words, features, numbers = ModelWording(model), phrases.ranked(model), count(1)
    effects = [] if model.boosted else _effects(model, features)
    if model.boosted:
        drawn = plots.effects(model, words, features[:_PLOTS_SHOWN])
    else:
        lines = [each.input for each in effects if model.inputs[each.input].form in ("value", "capped")]
        drawn = plots.slopes(model, words, lines[:_PLOTS_SHOWN])
    return (
        _environment()
        .get_template(template)
        .render(
            model=model,
            name=wording.printable(name),
            words=words,
            features=features,
            trees=[_tree(model, words, root, numbers, node_sql) for root in model.trees[:_TREES_SHOWN]],
            effects=effects,
            plots=drawn,
            categorical=[each for each in features[:_PLOTS_SHOWN] if model.features[each].is_category],
            calibration=plots.calibration(model),
            schema=diagrams.schema(model, features),
        )
    )


def _tree(
    model: Model, words: ModelWording, root: Branch, numbers: Iterator[int], node_sql: Mapping[int, str] | None
) -> _Shown:
    # The splits with the most rows start unfolded.
    sizes = sorted((node.rows for node in nodes_of(root) if isinstance(node.content, Split)), reverse=True)
    folded_up_to = sizes[_BRANCHES_OPEN] if len(sizes) > _BRANCHES_OPEN else -1

    def shown(branch: Branch, route: Route) -> _Shown:
        own, end = [next(numbers) for _ in range(len(branch.steps) + 1)], branch.end
        sides = [(end.yes, (end.test, True)), (end.no, (end.test, False))] if isinstance(end, Split) else []
        return _Shown(
            title=words.last_test(route) if route else "",
            first=own[0],
            last=own[-1],
            rows=branch.rows,
            steps=branch.steps,
            leaf=end if isinstance(end, Leaf) else None,
            children=[shown(child, (*route, outcome)) for child, outcome in sides],
            graph=diagrams.selection(model, words, route, branch.steps),
            sql=None if node_sql is None else node_sql.get(own[0]),
            open=branch.rows > folded_up_to if route else not model.boosted,
        )

    return shown(root, ())


def _effects(model: Model, features: list[int]) -> list[_Effect]:
    root = model.trees[0]
    overall = {term.input: term.coefficients[0] for term in equation(root.steps, Leaf(()), model.inputs)}
    local: dict[int, set[float]] = {number: set() for number in overall}
    rows: Counter[int] = Counter()
    for node, leaf in leaves_of(root):
        for term in equation(node.steps, leaf, model.inputs):
            if term.coefficients[0] != overall.get(term.input):
                local.setdefault(term.input, set()).add(term.coefficients[0])
                rows[term.input] += node.rows
    inputs = sorted(local, key=lambda number: features.index(model.inputs[number].feature))
    return [_Effect(number, overall.get(number), sorted(local[number]), rows[number]) for number in inputs]


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("murena.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(phrases=phrases, wording=wording, frame=plots)
    environment.filters["printable"] = wording.printable
    return environment
