import numpy as np
import pytest
from scipy.stats import entropy

from murena.errors import DataError
from murena.learn.hierarchy import DEPTH_LIMIT, Hierarchy

FAMILIES = [("Laptop", "Computer"), ("Desktop", "Computer"), ("TV", "Media"), ("Radio", "Media")]
DEVICES = ["Laptop", "Desktop", "TV", "Radio"]
ONE_ROOT = Hierarchy.from_pairs([*FAMILIES, ("Computer", "Root"), ("Media", "Root"), ("Root", None)], DEVICES)
TWO_ROOTS = Hierarchy.from_pairs([*FAMILIES, ("Computer", None), ("Media", None)], DEVICES)
FRUITS = ["apple", "pear", "plum", "fig"]
GOODS = [
    ("goods", None),
    *[(label, "goods") for label in ("voucher", "tools", "food")],
    *[("saw", "tools"), ("drill", "tools"), ("bread", "food"), ("fruit", "food")],
    *[(label, "fruit") for label in FRUITS],
]
RAGGED = Hierarchy.from_pairs(GOODS, ["voucher", "saw", "drill", "bread", *FRUITS])


def bits(hierarchy, counts):
    shares = np.array(counts) @ hierarchy.membership / sum(counts)
    return -hierarchy.weights @ (shares * np.log2(np.where(shares > 0, shares, 1)))


@pytest.mark.parametrize("hierarchy", [ONE_ROOT, TWO_ROOTS])
@pytest.mark.parametrize(("counts", "expected"), [((5, 5, 0, 0), 1 / 3), ((5, 0, 5, 0), 1), ((4, 4, 4, 4), 4 / 3)])
def test_entropy_of_the_worked_example(hierarchy, counts, expected):
    assert bits(hierarchy, counts) == pytest.approx(expected)


def test_answers_of_the_worked_example():
    assert ONE_ROOT.answer((6, 3, 1, 0)) == ("Laptop", pytest.approx(0.6))
    assert ONE_ROOT.answer((5, 4, 1, 0)) == ("Computer", pytest.approx(0.9))


def test_ragged_entropy_repeats_shallow_labels_in_one_column():
    levels = [[1, 5, 30], [1, 2, 3, 4, 26], [1, 2, 3, 4, 5, 6, 7, 8]]
    expected = np.dot([1 / 2, 1 / 3, 1 / 6], [entropy(level, base=2) for level in levels])
    assert bits(RAGGED, levels[-1]) == pytest.approx(expected)
    assert RAGGED.membership.shape == (8, 11)


def test_ragged_answers_are_as_deep_as_the_counts_allow():
    for label, counts in zip(RAGGED.classes, 100 * np.eye(8) + 0.5, strict=True):
        assert RAGGED.answer(counts)[0] == label
    assert RAGGED.answer([0, 0, 0, 0, 30, 24, 22, 24]) == ("fruit", pytest.approx(1))
    assert RAGGED.answer([55, 45, 0, 0, 0, 0, 0, 0])[0] == "voucher"


def test_an_answer_has_the_highest_expected_credit():
    for counts in np.random.default_rng(0).dirichlet([0.5] * 8, 50):
        credit = {label: counts @ [RAGGED.credit(label, truth) for truth in RAGGED.classes] for label, _ in GOODS[1:]}
        assert credit[RAGGED.answer(counts)[0]] == pytest.approx(max(credit.values()))


def test_a_class_may_be_an_inner_label():
    hierarchy = Hierarchy.from_pairs(GOODS, ["goods", "fruit", "apple"])
    assert bits(hierarchy, [0, 5, 5]) == pytest.approx(1 / 6)
    assert hierarchy.answer([0, 5, 5]) == ("fruit", 1)
    assert hierarchy.answer([9, 0, 1]) == ("goods", 1)


def test_a_root_above_everything_is_no_answer():
    star = Hierarchy.from_pairs([(label, "fruit") for label in FRUITS], FRUITS)
    assert star.answer([2, 3, 2, 3]) == ("pear", 0.3)
    assert TWO_ROOTS.answer([1, 1, 1, 1]) == ("Laptop", 0.25)


@pytest.mark.parametrize("counts", [[7], [3, 3], [1, 0, 5, 4.5]])
def test_flat_gives_plain_entropy_and_the_majority(counts):
    flat = Hierarchy.flat(FRUITS[: len(counts)])
    assert bits(flat, counts) == pytest.approx(entropy(counts, base=2))
    assert flat.answer(counts) == (FRUITS[np.argmax(counts)], max(counts) / sum(counts))


def test_labels_know_their_place():
    assert set(RAGGED.labels) == {label for label, _ in GOODS}
    assert (RAGGED.ancestors("fig"), RAGGED.depth("fig")) == (("goods", "food", "fruit"), 4)
    assert (RAGGED.credit("food", "fig"), RAGGED.credit("fig", "food")) == (0.5, 0)
    assert len({RAGGED, Hierarchy.from_pairs(GOODS[::-1], RAGGED.classes)}) == 1


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        ([("a", "b"), ("b", "c"), ("c", "b")], "cycle: 'b' -> 'c' -> 'b'"),
        ([("a", "a")], "cycle: 'a' -> 'a'"),
        ([(str(n), str((n + 1) % 5000)) for n in range(5000)], r"cycle: '0' .* '7' -> \.\.\. -> '0'"),
        ([("a", "b"), ("a", None)], "'a' has two parents, 'b' and NULL"),
        ([(str(n + 1), str(n)) for n in range(DEPTH_LIMIT)], f"'{DEPTH_LIMIT}' lies deeper than {DEPTH_LIMIT}"),
        ([("b", None)], "class 'a' is not in the hierarchy"),
    ],
)
def test_refusals_name_the_label(pairs, message):
    with pytest.raises(DataError, match=message):
        Hierarchy.from_pairs(pairs, ["a"])
