"""What differs between two versions of a model."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict

from murena.model.model import Model
from murena.model.options import flag
from murena.model.tree import Split
from murena.model.wording import ModelWording, counted, printable, quoted
from murena.report import phrases

_LISTED = 8
_NOTABLE_IMPORTANCE = 0.05


def differences(old: Model, new: Model) -> list[str]:
    """Sentences; none if the two are the same."""
    if old == new:
        return []
    found = [*_setting(old, new), *_features(old, new)]
    if not (old.boosted or new.boosted):
        found += _structure(old, new)
    if (old.trees, old.inputs) != (new.trees, new.inputs) and phrases.size(old) == phrases.size(new):
        found.append("The size is the same, and the fitted numbers differ.")
    return found or ["Only details differ, such as the intervals, the time rules or the features' profiles."]


def _setting(old: Model, new: Model) -> Iterator[str]:
    before = asdict(old.options)
    for name, value in asdict(new.options).items():
        if value != before[name]:
            yield f"{flag(name)} went from {_option(before[name])} to {_option(value)}."
    if old.rows != new.rows:
        yield f"Training rows went from {old.rows:,} to {new.rows:,}."
    if phrases.size(old) != phrases.size(new):
        yield f"The model went from {phrases.size(old)} to {phrases.size(new)}."
    scores = {score.name: score.value for score in phrases.scores(old)}
    for score in phrases.scores(new):
        if scores.get(score.name, score.value) != score.value:
            yield f"Held-out {score.name} went from {scores[score.name]} to {score.value}."
    yield from _come_and_gone("class", map(quoted, old.classes), map(quoted, new.classes))


def _features(old: Model, new: Model) -> Iterator[str]:
    before, after = _importance(old), _importance(new)
    yield from _come_and_gone("feature", before, after)
    for feature, share in after.items():
        if abs(share - before.get(feature, share)) >= _NOTABLE_IMPORTANCE:
            yield f"The importance of {feature} went from {before[feature]:.0%} to {share:.0%}."


def _structure(old: Model, new: Model) -> Iterator[str]:
    yield from _come_and_gone("split", _splits(old), _splits(new))
    before, after = _global_effects(old), _global_effects(new)
    for term in before | after:
        if before.get(term) != after.get(term):
            yield f"The global effect of {term} went from {before.get(term, 'none')} to {after.get(term, 'none')}."


def _come_and_gone(noun: str, old: Iterable[str], new: Iterable[str]) -> Iterator[str]:
    before, after = dict.fromkeys(old), dict.fromkeys(new)
    for verb, these, others in (("New", after, before), ("Dropped", before, after)):
        items = [item for item in these if item not in others]
        yield from (f"{verb} {noun}: {item}." for item in items[:_LISTED])
        if len(items) > _LISTED:
            yield f"And {counted(len(items) - _LISTED, 'other')}."


def _option(value: object) -> str:
    if isinstance(value, tuple):
        return ", ".join(map(_option, value)) or "unset"
    return "unset" if value is None else printable(str(value))


def _importance(model: Model) -> dict[str, float]:
    words = ModelWording(model)
    return {words.features[feature]: model.profiles[feature].importance for feature in phrases.ranked(model)}


def _splits(model: Model) -> list[str]:
    words = ModelWording(model)
    return [words.test(node.content.test) for _, node in model.nodes() if isinstance(node.content, Split)]


def _global_effects(model: Model) -> dict[str, str]:
    words = ModelWording(model)
    return {words.input(model.inputs[step.input]): phrases.signed(step.slopes) for step in model.trees[0].steps}
