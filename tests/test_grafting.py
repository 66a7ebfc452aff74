import numpy as np
import pytest

from murena.learn.grafting import Graft, find_grafts
from murena.model.options import CHOICES

VARIANTS = [variant for variant in CHOICES["graft"] if variant != "none"]

EVERY_BIN = -1
WIDTH = 32


def mask(bins):
    return sum(1 << int(number) for number in bins)


def histogram(cases):
    """Of cases (bin, bin, ..., class)."""
    cases = np.array(cases)
    counts = np.zeros((cases.shape[1] - 1, WIDTH, 3))
    for variable, bins in enumerate(cases.T[:-1]):
        np.add.at(counts[variable], (bins, cases[:, -1]), 1)
    return counts


def grafts(variant, own, others, allowed=EVERY_BIN, category=False):
    """For cases (bin, class) of one variable."""
    return find_grafts(variant, histogram(own), [histogram(own + others)], [allowed], [category], [WIDTH])


def corner(variant, last):
    """Class 0 at A = 1 with B = 1..4, class 1 at A = 9 with B = 1..last; the leaf is A <= 1."""
    own = [(1, b, 0) for b in range(1, 5)]
    root = own + [(9, b, 1) for b in range(1, last + 1)]
    return find_grafts(variant, histogram(own), [histogram(root)], [mask([1]), EVERY_BIN], [False] * 2, [10, 24])


@pytest.mark.parametrize("variant", VARIANTS)
def test_worked_example(variant):
    assert corner(variant, 23) == [Graft(1, mask(range(5, 24)), 1, (0, 19, 0), 20 / 21)]


@pytest.mark.parametrize("variant", VARIANTS)
def test_one_case_fewer_is_not_significant_and_only_x_grafts_untested(variant):
    assert len(corner(variant, 22)) == (variant == "x")


@pytest.mark.parametrize("variant", VARIANTS)
def test_cuts_lie_midway_across_empty_bins_and_x_keeps_the_strongest(variant):
    found = grafts(variant, [(15, 0)] * 4, [(4, 1)] * 40 + [(20, 2)] * 50)
    both = [(mask(range(18, WIDTH)), 2), (mask(range(1, 10)), 1)]
    assert [(graft.bins, graft.label) for graft in found] == (both[:1] if variant == "x" else both)


def test_x_prefers_the_low_side_of_equals():
    assert [graft.label for graft in grafts("x", [(15, 0)] * 4, [(4, 1)] * 40 + [(20, 2)] * 40)] == [1]


@pytest.mark.parametrize("variant", VARIANTS)
def test_only_x_protects_misclassified_cases(variant):
    assert len(grafts(variant, [(1, 0)] * 4 + [(9, 1)], [(9, 1)] * 40)) == (variant != "x")


@pytest.mark.parametrize("variant", VARIANTS)
def test_named_categories_are_grafted_by_the_later_variants(variant):
    others = [(0, 1), (2, 1), (3, 2), (3, 2), (WIDTH - 1, 1)] * 40
    found = [(graft.bins, graft.label) for graft in grafts(variant, [(1, 0)] * 4, others, category=True)]
    assert found == ([(mask([3]), 2), (mask([2]), 1)] if variant in ("plusplus", "atbop") else [])


def test_evidence_beyond_the_limits_of_the_path_does_not_count():
    assert grafts("plus", [(1, 0)] * 4, [(9, 1)] * 40, allowed=mask(range(9))) == []


def test_a_correct_case_with_null_bars_the_variable():
    assert grafts("plus", [(1, 0)] * 4 + [(0, 0)], [(9, 1)] * 80) == []


def test_a_graft_of_the_leafs_own_class_stays_only_as_a_shield():
    own = [(15, 0)] * 4
    assert [graft.label for graft in grafts("plus", own, [(4, 0)] * 50 + [(20, 1)] * 40)] == [0, 1]
    assert [graft.label for graft in grafts("plus", own, [(4, 0)] * 40 + [(20, 1)] * 50)] == [1]


def test_an_empty_leaf_or_a_root_has_no_grafts():
    some = histogram([(1, 0), (9, 1)])
    assert find_grafts("x", 0 * some, [some], [EVERY_BIN], [False], [WIDTH]) == []
    assert find_grafts("x", some, [], [EVERY_BIN], [False], [WIDTH]) == []


def plain_grafts(variant, own, ancestors, allowed, is_category):
    """(variable, label, support) of each graft, by trying every cut on the cases themselves."""
    label = np.bincount(own[:, -1]).argmax()
    correct = own[own[:, -1] == label]
    protected = own if variant == "x" else correct
    chance = (len(correct) + 1) / (len(own) + 2)
    found = []
    for variable, category in enumerate(is_category):
        if 0 in correct[:, variable] or (category and variant in ("x", "plus")):
            continue
        bins, held = (
            [b for b in range(1, WIDTH - category) if b in allowed[variable]],
            set(protected[:, variable]) - {0},
        )
        low, high = [b for b in bins if b < min(held)], [b for b in bins[::-1] if b > max(held)]
        for side, run in enumerate([[b] for b in bins if b not in held] if category else [low, high]):
            tallies = [
                np.bincount(cases[np.isin(cases[:, variable], run[:length]), -1], minlength=3)
                for length in range(1, len(run) + 1)
                for cases in ancestors
            ]
            if tallies := [tally for tally in tallies if tally.any()]:
                best = max(tallies, key=lambda tally: (tally.max() + 1) / (tally.sum() + 2))
                support = (best.max() + 1) / (best.sum() + 2)
                z = (best.max() - 0.5 - best.sum() * chance) / np.sqrt(best.sum() * chance * (1 - chance))
                if support > chance and (variant == "x" or z > 1.64):
                    found.append((-support, 2 if category else side, variable, side, best.argmax()))
    chain = [(variable, new, -weakness) for weakness, _, variable, _, new in sorted(found)]
    chain = chain[:1] if variant == "x" else chain
    while chain and chain[-1][1] == label:
        chain.pop()
    return chain


@pytest.mark.parametrize("variant", VARIANTS)
def test_random_leaves_match_a_plain_search_and_lose_no_correct_case(variant):
    is_category, grafted = [False, False, False, True], 0
    for seed in range(25):
        random = np.random.default_rng(seed)
        x = random.integers(0, WIDTH, (1500, 4))
        x[:, 3] %= 8
        y = np.where(random.random(len(x)) < 0.1, random.integers(3, size=len(x)), x[:, 1 + seed % 3] // 3 % 3)
        root = np.column_stack((x, y))
        parent = root[root[:, 0] > 12]
        own = parent[:6]
        allowed = [range(13, WIDTH), *[range(WIDTH)] * 3]
        evidence = [histogram(root), histogram(parent)]
        found = find_grafts(variant, histogram(own), evidence, list(map(mask, allowed)), is_category, [WIDTH] * 4)
        expected = plain_grafts(variant, own, [root, parent], allowed, is_category)
        assert [(graft.variable, graft.label, graft.support) for graft in found] == expected
        for case in own[own[:, -1] == np.bincount(own[:, -1]).argmax()].tolist():
            assert not any(graft.bins >> case[graft.variable] & 1 for graft in found)
        grafted += bool(found)
    assert grafted >= 5
