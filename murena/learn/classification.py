"""One classification tree: grown like a model tree, pruned on held-out class counts, and perhaps grafted."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from murena.learn.design import Floats
from murena.learn.entropy import Entropy, class_counts, entropy
from murena.learn.grafting import Graft, find_grafts
from murena.learn.grower import Sprout, grow
from murena.learn.hierarchy import Hierarchy
from murena.learn.pruning import charges_between, simplest_as_good
from murena.learn.sums import Cut, Region, Source, held_out_parts, moved, totals

DEFAULT_LEAVES = 512
SMOOTHING = 2.0  # rows' worth of the parent's class shares that a node starts with
_HIERARCHY_SMOOTHINGS = (SMOOTHING, 6.0, 16.0)  # there it decides how soon a leaf falls back on a wider label
_PLAIN_ENTROPY = 0.8  # the published weights favour upper levels so much that bottom labels are told apart too late
_CHANCE_ROWS = 3.0  # a smoothing that saves fewer mistakes than this is no better
_LEAST_CHARGE = 0.25
_MOST_GRAFTS = 20  # on one leaf
_MISTAKES = 0.8  # their weight in the held-out loss


@dataclass(frozen=True, eq=False)
class ClassTree:
    root: Sprout
    smoothing: float
    grafts: dict[Sprout, list[tuple[Graft, int]]]
    """For a leaf, the parts cut off it, in order, each with its training rows."""
    held_out: list[tuple[Floats, Floats]]
    """Probabilities from trees that never saw some rows, with those rows' class counts."""

    @cached_property
    def shares(self) -> dict[Sprout, Floats]:
        """Each node's class probabilities."""
        return dict(_smoothed(self.root, self.smoothing))

    def recounted(self, source: Source) -> "ClassTree":
        """The same tree, with the counts and probabilities of another source's rows."""
        leaves = self.root.leaves()
        counts = source.sums([totals(leaf.region, [], source.design.outputs) for leaf in leaves])
        answers, grafts = dict(zip(leaves, counts, strict=True)), {}

        def copy(sprout: Sprout) -> Sprout:
            if sprout.children:
                yes, no = map(copy, sprout.children)
                return replace(sprout, gram=yes.gram + no.gram, children=(yes, no))
            leaf = replace(sprout, gram=answers[sprout][0])
            grafts[leaf] = _counted(source, leaf.region, [graft for graft, _ in self.grafts.get(sprout, [])])
            return leaf

        return ClassTree(copy(self.root), self.smoothing, grafts, self.held_out)


def learn_classes(source: Source, hierarchy: Hierarchy, folds: int, max_leaves: int | None, graft: str) -> ClassTree:
    design, parts, limit = source.design, held_out_parts(folds), max_leaves or DEFAULT_LEAVES
    hierarchy = replace(hierarchy, plain=_PLAIN_ENTROPY)
    criterion = Entropy(design, hierarchy, range(len(design.variables)))
    whole, *trees = grow(source, criterion, [(), *((part.opposite(),) for part in parts)], limit)
    checked = [(tree, part) for tree, part in zip(trees, parts, strict=True) if tree.count]
    leaves = [(leaf, part) for tree, part in checked for leaf in tree.leaves()]
    answers = source.sums([totals(moved(leaf.region, part), [], design.outputs) for leaf, part in leaves])
    unseen = {leaf: answer[0, 0, 1:] for (leaf, _), answer in zip(leaves, answers, strict=True)}
    charges = charges_between(_LEAST_CHARGE, whole.count)
    trials = [_Pruner(tree, hierarchy, charges) for tree, _ in checked]
    smoothings = (SMOOTHING,) if hierarchy.is_flat else _HIERARCHY_SMOOTHINGS
    losses = np.array([sum((trial.losses(unseen, each) for trial in trials), 0 * charges) for each in smoothings])
    least = int(np.argmax(losses.min(axis=1) <= losses.min() + _CHANCE_ROWS))
    smoothing, place = smoothings[least], simplest_as_good(losses[least]) if trials else 0
    root = _Pruner(whole, hierarchy, charges).pruned(whole, place)
    grafts = _graft(source, root, graft, limit) if graft != "none" else {}
    shares = {sprout: each for trial in trials for sprout, each in _smoothed(trial.root, smoothing)}
    held_out = [(shares[leaf], unseen[leaf]) for trial in trials for leaf in trial.leaves(trial.root, place)]
    return ClassTree(root, smoothing, grafts, held_out)


class _Pruner:
    """At each charge for a split, the subtree whose gains exceed its charges by the most."""

    def __init__(self, root: Sprout, hierarchy: Hierarchy, charges: Floats) -> None:
        self.root, self._hierarchy = root, hierarchy
        self._worth: dict[Sprout, Floats] = {}
        impurity = {sprout: entropy(class_counts(sprout), hierarchy) for sprout in root.walk()}
        for sprout in reversed(impurity):
            worth = np.zeros(len(charges))
            if sprout.children:
                worth += impurity[sprout] - sprout.toll - charges
                worth += sum(self._worth[child] - impurity[child] for child in sprout.children)
            self._worth[sprout] = np.maximum(worth, 0.0)

    def losses(self, unseen: dict[Sprout, Floats], smoothing: float) -> Floats:
        """The held-out loss at each charge. Adds the inner nodes' counts to `unseen`."""
        losses: dict[Sprout, Floats] = {}
        for sprout, shares in reversed(list(_smoothed(self.root, smoothing))):
            below = np.zeros(1)
            if sprout.children:
                yes, no = sprout.children
                unseen[sprout], below = unseen[yes] + unseen[no], losses[yes] + losses[no]
            losses[sprout] = np.where(self._worth[sprout] > 0, below, self._loss(shares, unseen[sprout]))
        return losses[self.root]

    def leaves(self, sprout: Sprout, place: int) -> list[Sprout]:
        if not sprout.children or self._worth[sprout][place] <= 0:
            return [sprout]
        return [leaf for child in sprout.children for leaf in self.leaves(child, place)]

    def pruned(self, sprout: Sprout, place: int) -> Sprout:
        if not sprout.children or self._worth[sprout][place] <= 0:
            return replace(sprout, children=None)
        yes, no = (self.pruned(child, place) for child in sprout.children)
        return replace(sprout, children=(yes, no))

    def _loss(self, shares: Floats, counts: Floats) -> float:
        """The Brier score, which rewards finding rare classes, together with the credit that the answer misses."""
        membership, weights = self._hierarchy.membership, self._hierarchy.weights
        expected, seen, rows = shares @ membership, counts @ membership, counts.sum()
        brier = weights @ (seen * (1 - expected) ** 2 + (rows - seen) * expected**2)
        return float((1 - _MISTAKES) * brier + _MISTAKES * (rows - self._hierarchy.earned(shares, counts)))


def _smoothed(sprout: Sprout, weight: float, prior: Floats | None = None) -> Iterator[tuple[Sprout, Floats]]:
    counts = class_counts(sprout)
    shares = (counts + weight * (counts / sprout.count if prior is None else prior)) / (sprout.count + weight)
    yield sprout, shares
    for child in sprout.children or ():
        yield from _smoothed(child, weight, shares)


def _counted(source: Source, region: Region, grafts: list[Graft]) -> list[tuple[Graft, int]]:
    cuts = [Cut(graft.variable, graft.bins) for graft in grafts]
    parts = [(*region, *(cut.opposite() for cut in cuts[:n]), cuts[n]) for n in range(len(cuts))]
    rows = [round(sums.item()) for sums in source.sums([totals(part, [], []) for part in parts])]
    return list(zip(grafts, rows, strict=True))


def _graft(source: Source, root: Sprout, variant: str, limit: int) -> dict[Sprout, list[tuple[Graft, int]]]:
    """Leaves are taken one at a time, so that only one path's histograms are held."""
    design, variables = source.design, range(len(source.design.variables))
    room = limit - len(root.leaves())
    found = {}

    def counts(regions: list[Region]) -> list[Floats]:
        return [
            sums[:, :, 1:] for sums in source.sums([totals(region, variables, design.outputs) for region in regions])
        ]

    def visit(sprout: Sprout, ancestors: list[Floats]) -> None:
        nonlocal room
        region = sprout.region
        if sprout.children:
            own = [] if variant == "atbop" else counts([region])
            for child in sprout.children:
                visit(child, ancestors + own)
            return
        (own_counts,) = counts([region])
        if variant == "atbop":
            one_off = [(*region[:n], region[n].opposite(), *region[n + 1 :]) for n in range(len(region))]
            ancestors = [sum(counts(one_off), own_counts)]
        open_bins = [(1 << int(n_bins)) - 1 for n_bins in design.n_bins]
        for cut in region:
            open_bins[cut.variable] &= cut.bins
        grafts = find_grafts(
            variant, own_counts, ancestors, open_bins, design.is_category.tolist(), design.n_bins.tolist()
        )
        found[sprout] = _counted(source, region, grafts[: min(room, _MOST_GRAFTS)])
        room -= len(found[sprout])

    if root.children:
        visit(root, [])
    return found
