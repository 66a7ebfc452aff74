"""A model for the terminal."""

import re
from collections.abc import Iterator, Sequence
from itertools import count, groupby
from operator import attrgetter, itemgetter

from murena.model.model import Model
from murena.model.tree import Branch, Leaf, Node, Route, Step, Term, equation
from murena.model.wording import ModelWording, counted, printable, rounded
from murena.report import phrases

WIDTH = 110
_NARROWEST = 50  # what is left for words, however deep the branch
_FEATURES_SHOWN = 20
_LEVELS = "▁▂▃▄▅▆▇█"
_ANSI = {"strong": 1, "faint": 2, "number": 36}
_CLAUSE = re.compile(r" (?=via |where |and |in the last |/ )")

Piece = tuple[str, str]
"""Some text, and its role, which decides its colour."""


def tree(model: Model, colour: bool = False) -> str:
    """The tree with its global effects on top; for an ensemble, its features and their effects."""
    page = _Page(colour)
    page.add("", "  ", (phrases.headline(model), "strong"))
    (_effects if model.boosted else _tree)(page, model, ModelWording(model))
    return page.text()


def rules(model: Model) -> str:
    """One rule for each leaf, with its whole equation in the original variables."""
    page, words = _Page(colour=False), ModelWording(model)
    page.add("", "  ", (phrases.headline(model), ""))
    if model.boosted:
        page.add("", "", (f"One rule of each tree applies. They add up to {phrases.total(model)}.", ""))
    if model.bounds:
        page.add("", "", ("The prediction is held between {} and {}.".format(*map(rounded, model.bounds)), ""))
    for number, nodes in groupby(model.nodes(), itemgetter(0)):
        for _, node in nodes:
            if isinstance(node.content, Leaf):
                facts = phrases.leaf_facts(node.number, node.rows, node.content)
                page.blank()
                page.add("", "", (f"Tree {number}, {facts}" if model.boosted else facts.capitalize(), ""))
                _rule(page, model, words, node, node.content)
    return page.text()


def validation(model: Model) -> str:
    """The held-out scores beside those of always predicting the same."""
    held, scores = model.validation, phrases.scores(model)
    if not scores:
        return f"Not validated: {printable(held.method)}."
    table = [
        ("", "this model", phrases.baseline(model)),
        *((each.name, each.value, each.baseline or "") for each in scores),
    ]
    first, second, third = (max(map(len, column)) for column in zip(*table, strict=True))
    lines = [f"  {name:<{first}}  {value:>{second}}  {plain:>{third}}".rstrip() for name, value, plain in table]
    return "\n".join([f"Validation on {counted(held.rows, 'held-out row')} ({printable(held.method)})", *lines])


class _Page:
    """Lines that wrap between a long feature's clauses where they can, and else between words."""

    def __init__(self, colour: bool) -> None:
        self._colour = colour
        self._lines: list[str] = []

    def add(self, margin: str, hanging: str, *pieces: Piece) -> None:
        room = max(WIDTH - len(hanging), _NARROWEST)
        line, used = self._paint(margin, "faint"), len(margin) - len(hanging)
        for place, (text, role) in enumerate(_unbroken(pieces, room)):
            if place and used + 1 + len(text) > room:
                self._lines.append(line)
                line, used = self._paint(hanging, "faint"), 0
            elif place:
                line, used = line + " ", used + 1
            line, used = line + self._paint(text, role), used + len(text)
        self._lines.append(line)

    def blank(self) -> None:
        self._lines.append("")

    def text(self) -> str:
        return "\n".join(self._lines)

    def _paint(self, text: str, role: str) -> str:
        if not (self._colour and role and text.strip()):
            return text
        return f"\x1b[{_ANSI[role]}m{text}\x1b[0m"


def _unbroken(pieces: Sequence[Piece], room: int) -> Iterator[Piece]:
    for text, role in pieces:
        for clause in _CLAUSE.split(text):
            yield from ((part, role) for part in (clause.split(" ") if len(clause) > room else [clause]))


def _tree(page: _Page, model: Model, words: ModelWording) -> None:
    numbers = count(1)

    def terms(margin: str, steps: Sequence[Step], leaf: Leaf | None) -> None:
        rows = [(phrases.signed(step.slopes), f"* {words.input(model.inputs[step.input])}") for step in steps]
        rows += [(phrases.verdict(leaf), "intercept")] if leaf else []
        width = max(len(number) for number, _ in rows)
        for number, subject in rows:
            page.add(margin, margin + " " * (width + 5), (number.rjust(width), "number"), (subject, ""))

    def descend(branch: Branch, route: Route, margin: str, below: str) -> None:
        title = words.last_test(route) if route else "All rows" + ": global effects" * bool(branch.steps)
        number, end = [next(numbers) for _ in range(len(branch.steps) + 1)][-1], branch.end
        if isinstance(end, Leaf):
            facts = (f"({phrases.leaf_facts(number, branch.rows, end)})", "faint")
            if branch.steps:
                page.add(margin, below + "    ", (title, "strong"), facts)
                terms(below + "  ", branch.steps, end)
            else:
                page.add(margin, below + "    ", (f"{title}:", "strong"), (phrases.verdict(end), "number"), facts)
            return
        page.add(margin, below + "│   ", (title, "strong"), (f"({counted(branch.rows, 'row')})", "faint"))
        if branch.steps:
            terms(below + "│ ", branch.steps, None)
        descend(end.yes, (*route, (end.test, True)), below + "├─ ", below + "│  ")
        descend(end.no, (*route, (end.test, False)), below + "└─ ", below + "   ")

    if model.terms:
        page.add("", "", ("A row's prediction is the sum of the lines on its way from the top to its leaf.", "faint"))
    page.blank()
    descend(model.trees[0], (), "", "")


def _effects(page: _Page, model: Model, words: ModelWording) -> None:
    features = phrases.ranked(model)
    page.add("", "", (f"Each feature's importance, and its effect on {phrases.affected(model)}.", "faint"))
    page.blank()
    margin = " " * 8
    for feature in features[:_FEATURES_SHOWN]:
        share = phrases.percent(model.profiles[feature].importance)
        page.add("", margin + "  ", (share.rjust(5), "number"), (words.features[feature], "strong"))
        if bins := phrases.bins(model, words, feature):
            low, high = min(bins, key=attrgetter("effect")), max(bins, key=attrgetter("effect"))
            ends = [f"{phrases.signed([each.effect], 3)} ({each.label})" for each in (low, high)]
            curve = _curve([each.effect for each in bins if each.ordered])
            page.add(
                margin,
                margin,
                *[(curve, "number")] * bool(curve),
                (f"lowest {ends[0]},", ""),
                (f"highest {ends[1]}", ""),
            )
    if rest := features[_FEATURES_SHOWN:]:
        share = phrases.percent(sum(model.profiles[feature].importance for feature in rest))
        page.add("", "", (share.rjust(5), "number"), (counted(len(rest), "more feature"), "faint"))


def _curve(effects: list[float], most: int = 16) -> str:
    """Effects from the feature's lowest values to its highest."""
    if len(effects) > most:
        effects = [effects[place * (len(effects) - 1) // (most - 1)] for place in range(most)]
    if len(set(effects)) < 2:
        return ""
    low, high = min(effects), max(effects)
    return "".join(_LEVELS[round((effect - low) / (high - low) * (len(_LEVELS) - 1))] for effect in effects)


def _rule(page: _Page, model: Model, words: ModelWording, node: Node, leaf: Leaf) -> None:
    hanging = " " * 9
    for place, condition in enumerate(words.conditions(node.route)):
        page.add("  and  " if place else "  if   ", hanging, (condition, ""))
    start = "  then " if node.route else "  always "
    if leaf.label is not None:
        page.add(start, hanging, (phrases.verdict(leaf), ""))
        return
    page.add(start, hanging, (phrases.signed(leaf.values, 6).removeprefix("+"), ""))
    for term in equation(node.steps, leaf, model.inputs):
        product = f"{phrases.signed(term.coefficients, 6)} * {words.input(model.inputs[term.input])}"
        page.add(hanging[:-2], hanging + "  ", (product, ""), *_limits(model, term))


def _limits(model: Model, term: Term) -> list[Piece]:
    item = model.inputs[term.input]
    if item.form in ("category", "missing"):
        return []
    return [(f" [held in {rounded(term.low, 6)} to {rounded(term.high, 6)}; null is {rounded(item.if_null, 6)}]", "")]
