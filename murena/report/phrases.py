"""Phrases that the text, the page and the list of changes share."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from murena.model.model import Model
from murena.model.tree import Leaf
from murena.model.wording import ModelWording, column_name, counted, printable, quoted, rounded

_SCORES = {"rmse": "RMSE", "mae": "MAE", "r2": "R2", "log_loss": "log loss"}


@dataclass(frozen=True)
class Score:
    name: str
    value: str
    baseline: str | None


@dataclass(frozen=True)
class Bin:
    label: str
    share: float
    effect: float
    ordered: bool
    """Whether it is a stretch of numbers, and not NULL or a category."""


def size(model: Model) -> str:
    trees = counted(len(model.trees), "boosted tree") if model.boosted else "one tree"
    terms = f" and {counted(model.terms, 'term')}" if model.terms else ""
    return f"{trees} with {counted(model.leaves, 'leaf', 'leaves')}{terms}"


def headline(model: Model) -> str:
    return f"{column_name(model.scope.target)}: {size(model)}, from {counted(model.rows, 'row')}"


def signed(numbers: Sequence[float], digits: int = 4) -> str:
    """One number for each output."""
    texts = [("+" if number >= 0 else "") + rounded(number, digits) for number in numbers]
    return texts[0] if len(texts) == 1 else f"({', '.join(texts)})"


def percent(share: float) -> str:
    if 0 < share < 0.005:
        return "<1%"
    return ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


def verdict(leaf: Leaf) -> str:
    """What a leaf says: a class, or an intercept."""
    if leaf.label is None:
        return signed(leaf.values)
    return quoted(leaf.label) + ("" if leaf.probability is None else f" {percent(leaf.probability)}")


def leaf_facts(number: int, rows: int, leaf: Leaf) -> str:
    graft = "" if leaf.support is None else f", grafted with support {leaf.support:.2f}"
    return f"leaf {number}, {counted(rows, 'row')}{graft}"


def baseline(model: Model) -> str:
    if model.hierarchy:
        return "one label for all"
    return "the commonest class" if model.classes else "the plain mean"


def scores(model: Model) -> list[Score]:
    def shown(key: str, value: float) -> str:
        return {"accuracy": f"{value:.1%}", "r2": f"{round(value, 3) + 0.0:.3f}"}.get(key, rounded(value))

    plain = model.validation.baseline
    return [
        Score(_SCORES.get(key, printable(key)), shown(key, value), shown(key, plain[key]) if key in plain else None)
        for key, value in model.validation.scores.items()
    ]


def total(model: Model) -> str:
    """What an ensemble's trees add up to."""
    if not model.classes:
        return "the prediction"
    return f"a softmax score for each class ({', '.join(map(quoted, model.classes))})"


def affected(model: Model) -> str:
    """What an ensemble's effects are effects on."""
    return f"the score of {quoted(model.classes[0])}" if model.classes else "the prediction"


def ranked(model: Model) -> list[int]:
    """The features that the trees use, the most important first."""
    used = {feature for root in model.trees for feature in model.features_in(root)}
    return sorted(used, key=lambda feature: (-model.profiles[feature].importance, feature))


def bins(model: Model, words: ModelWording, feature: int) -> list[Bin]:
    """An ensemble's effects, for the bins of a feature that held training rows."""
    profile, ordered = model.profiles[feature], not model.features[feature].is_category
    edges = [words.threshold(feature, edge) for edge in profile.edges]
    if edges:
        labels = [f"<= {edges[0]}", *(f"> {low}, <= {high}" for low, high in pairwise(edges)), f"> {edges[-1]}"]
    else:
        labels = [*map(quoted, profile.categories), "others" if profile.categories else "not null"]
    described = zip(["null", *labels], profile.shares, profile.effects, strict=False)
    return [Bin(*each, ordered=ordered and place > 0) for place, each in enumerate(described) if each[1] > 0]
