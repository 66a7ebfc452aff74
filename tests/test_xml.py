"""Models survive their XML, and no file gets past the reader unless it is sound."""

import codecs
import copy
import random
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lxml import etree

from murena.compile.features import select_features
from murena.errors import ModelFileError
from murena.model.features import Aggregate, Comparison, Condition, Graph, Ratio, Reading, Reduction, Value
from murena.model.model import Profile
from murena.model.schema import Kind
from murena.model.tree import Input, Step, Test
from murena.model.xml import document, from_xml, name_in, to_xml
from murena.report import changes, html, text
from tests import models
from tests.models import (
    DETAILS,
    FEATURES,
    NEIGHBOURS,
    ORDERS,
    QUANTITY,
    SCOPE,
    STATUS,
    TARGET,
    column,
    leaf,
    number,
    split,
)

SAMPLES = [models.regression(), models.classification(), models.ensemble()]
FORMAT_1 = Path(__file__).parent / "format-1"  # never rewrite these files: users have ones like them
XML = to_xml(SAMPLES[0], name="crédit")

floats = st.floats(-1e150, 1e150) | st.sampled_from([-0.0, 5e-324, 0.1 + 0.2])
fragments = ["\x07", "\x1b", "\r\n", "\t", " ", "\\", "\\u0041", "u0041", "]]>", "&amp;", "\x85", "\uffff", "'\"<"]
texts = st.lists(st.sampled_from(fragments) | st.characters(codec="utf-8", exclude_characters="\0"), max_size=6).map(
    "".join
)
steps = st.lists(st.builds(Step, st.just(0), st.tuples(floats)), max_size=2)
tests = st.builds(Test, st.just(0), floats, null_passes=st.booleans()) | st.builds(
    Test, st.just(1), st.none(), st.lists(texts, max_size=3).map(tuple), st.booleans()
)
trees = st.recursive(
    st.builds(lambda rows, value, above: leaf(rows, value, *above), st.integers(0, 10**12), floats, steps),
    lambda side: st.builds(lambda test, yes, no, above: split(test, yes, no, *above), tests, side, side, steps),
    max_leaves=6,
)


def with_feature(feature, **scope):
    """A one-leaf model that declares this feature."""
    changed = {"features": (feature,), "profiles": (Profile(1.0),), "inputs": (), "interval": None}
    return replace(SAMPLES[0], trees=(leaf(1, 0.0),), scope=replace(SCOPE, **scope), **changed)


def chain(depth):
    root = leaf(1, 0.0)
    for level in range(depth):
        root = split(Test(0, float(level)), leaf(1, 1.0), root)
    return replace(SAMPLES[0], trees=(root,))


@pytest.mark.parametrize("model", [*SAMPLES, models.ensemble(2000, 2), chain(64)])
def test_a_model_comes_back_equal(model):
    assert from_xml(to_xml(model)) == model


@given(trees, texts, texts.filter(bool), floats)
def test_every_bit_and_character_survives(root, words, name, value):
    condition = Condition(STATUS, Comparison.OTHER, words)
    model = replace(
        SAMPLES[0],
        options=replace(SAMPLES[0].options, where=words, exclude=(words, name)),
        features=(
            number((), column("Customer", name + "!")),
            FEATURES[1],
            Aggregate(Graph(ORDERS, (condition,)), Reduction.COUNT),
        ),
        profiles=(Profile(value, (value,)), Profile(0.0, categories=(words,)), Profile(0.0)),
        inputs=(Input(0, "value", value, value, value, mean=value), Input(1, "category", category=words)),
        trees=(root,),
        notes=(words,),
    )
    written = to_xml(model, {1: words}, name)
    assert repr(from_xml(written.encode())) == repr(model)  # unlike ==, this tells -0.0 from 0.0
    assert name_in(written) == name


@pytest.mark.parametrize(("name", "model"), [("regression", SAMPLES[0]), ("classification", SAMPLES[1])])
def test_format_1_keeps_its_meaning(name, model):
    assert from_xml((FORMAT_1 / f"{name}.xml").read_bytes()) == model


def test_a_mined_format_1_file_keeps_opening():
    model = from_xml((FORMAT_1 / "shop.xml").read_bytes())
    assert (model.rows, model.leaves, model.terms) == (3960, 4, 4)
    assert "+0.2983 * sum(Detail.Price * Detail.Quantity) via Order" in text.tree(model)


def test_sql_is_written_beside_its_node_and_never_read():
    written = to_xml(SAMPLES[0], {3: "select 1\nwhere a < b"})
    assert etree.fromstring(written).xpath("//*[@node=3]/sql/text()") == ["select 1\nwhere a < b"]
    assert from_xml(written) == SAMPLES[0]
    assert name_in(written) is None


@pytest.mark.parametrize(
    "saved",
    [
        codecs.BOM_UTF8 + XML.encode(),
        codecs.BOM_UTF16_LE + XML.encode("utf-16-le"),
        codecs.BOM_UTF16_BE + XML.replace("\n", "\r\n").encode("utf-16-be"),
        "\ufeff" + XML.replace("\n", "\r\n"),
        XML.replace("\n", "\r").encode(),
        XML.replace("<ref ", "<!-- note --><?editor mark?><ref "),
    ],
    ids=["bom", "utf-16-le", "utf-16-be", "text", "cr", "comments"],
)
def test_an_editors_habits_change_nothing(saved):
    assert from_xml(saved) == SAMPLES[0]
    assert name_in(saved) == "crédit"


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (XML, "", "empty"),
        ("</model>", "", "line"),
        ('format="1"', 'format="2"', "Upgrade murena"),
        ("<model ", "<!DOCTYPE model><model ", "DOCTYPE"),
        ("<model ", '<!DOCTYPE model [<!ENTITY a "b">]><model ', "DOCTYPE"),
        ("<inputs>", "<inputs><script/>", "script"),
        ('name="Income"', 'name="In\\u0000come"', "U\\+0000"),
        ('name="Income"', 'name="\\ud800"', "U\\+D800"),
        ('name="Income"', 'name="Credit\\u004cine"', "declared twice"),
        ('id="f2"', 'id="f1"', "declared twice"),
        ('input="i2"', 'input="i99"', "i99 is not declared"),
        ('slopes="400"', 'slopes="NaN"', "NaN"),
        ('slopes="400"', 'slopes="1e300"', "1e300"),
        ('slopes="400"', 'slopes="1 2"', "a slope for each output"),
        ('node="5" parent="4"', 'node="5" parent="5"', "yes child of node 4"),
        ('low="500"', 'low="1e9"', "low is above high"),
        ('feature="f1" threshold', 'feature="f2" threshold', "test must fit"),
        ('task="regression"', 'task="classification"', "lists its classes"),
        ('name="seed"', 'name="shell"', "shell is unknown"),
        ('value="squared"', 'value="cubed"', "--loss"),
    ],
    ids=lambda value: value[:24],
)
def test_a_damaged_file_is_refused_with_its_cause(old, new, cause):
    assert old in XML
    with pytest.raises(ModelFileError, match=cause):
        from_xml(XML.replace(old, new, 1))


def test_an_entity_never_brings_in_another_file(tmp_path):
    (other := tmp_path / "other.xml").write_text('<note value="private"/>')
    doctype = f'<!DOCTYPE model [<!ENTITY other SYSTEM "{other.as_uri()}">]>'
    with pytest.raises(ModelFileError, match="DOCTYPE"):
        from_xml(XML.replace("<model ", doctype + "<model ").replace("</model>", "&other;</model>"))


def test_too_many_tags_are_refused_before_parsing():
    with pytest.raises(ModelFileError, match="too large"):
        from_xml(b"<a/>" * (document.MAX_TAGS + 1))


TIMELESS = {"as_of": None, "times": (), "borrowed_times": (), "label_delay": None}


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (chain(65), "64 splits"),
        (with_feature(number((), TARGET)), "its own target"),
        (with_feature(FEATURES[6], label_delay=None), "label delay"),
        (with_feature(FEATURES[6], label_delay=1e-9), "label delay"),
        (with_feature(FEATURES[1], target=column("Customer", "RegionId")), "join on the target"),
        (with_feature(QUANTITY), "to-one arcs only"),
        (with_feature(number((), column("Order", "Total"))), "end at its column"),
        (with_feature(number((), column("Customer", "Name", Kind.TEXT))), "reading number"),
        (with_feature(Value(Reading.PRODUCT, FEATURES[0].refs)), "reading product"),
        (with_feature(Value(Reading.MONTH, FEATURES[0].refs)), "reading month"),
        (with_feature(Aggregate(Graph(DETAILS[1:]), Reduction.COUNT)), "from the target table"),
        (with_feature(Aggregate(Graph(models.PRODUCT), Reduction.COUNT)), "end in a to-many arc"),
        (with_feature(Aggregate(Graph(ORDERS), Reduction.SUM, QUANTITY)), "hang off"),
        (with_feature(Aggregate(Graph(NEIGHBOURS), Reduction.DISTINCT, FEATURES[1])), "hang off"),
        (with_feature(Aggregate(Graph(ORDERS), Reduction.SUM)), "does not fit sum"),
        (with_feature(Aggregate(Graph(ORDERS), Reduction.SUM, STATUS)), "needs a number"),
        (with_feature(Aggregate(Graph(ORDERS, (replace(models.LATE, operand=1.0),)), Reduction.COUNT)), "comparison"),
        (with_feature(Ratio(*[Aggregate(Graph(ORDERS), Reduction.LATEST, STATUS)] * 2)), "numbers only"),
        (with_feature(FEATURES[3], **TIMELESS), "as-of time"),
        (with_feature(FEATURES[3], times=(), borrowed_times=()), "dated path"),
        (with_feature(FEATURES[0], as_of=None), "as-of time"),
        (replace(SAMPLES[1], hierarchy=(("gold", "silver"), ("silver", "gold"))), "cycle"),
        (replace(SAMPLES[2], boosted=False), "must be boosted"),
    ],
)
def test_an_unsound_model_is_refused(model, cause):
    with pytest.raises(ModelFileError, match=cause):
        from_xml(to_xml(model))


ODD_VALUES = ["", " ", "0", "-1", "1e150", "-1e150", "5e-324", "NaN", "INF", "9" * 30, "1 2 3", "true", "\\u0000", "c1"]


def mutated(written, chance):
    root = etree.fromstring(written)
    elements = list(root.iter())[1:]
    element, other = chance.choices(elements, k=2)
    name = chance.choice(element.keys() or ["id"])
    match chance.randrange(8):
        case 0:
            element.getparent().remove(element)
        case 1:
            chance.choice([element, other]).addnext(copy.deepcopy(element))
        case 2:
            element.attrib.pop(name, None)
        case 3 | 4:
            element.set(name, chance.choice(ODD_VALUES))
        case 5 | 6:  # a value that is right elsewhere passes the XSD, and so reaches the checks behind it
            element.set(name, chance.choice(root.xpath(f"//@{name}")))
        case 7:
            data, place = written.encode(), chance.randrange(len(written))
            return data[:place] + chance.randbytes(chance.randrange(3)) + data[place + chance.randrange(9) :]
    return etree.tostring(root)


@pytest.mark.parametrize("sample", SAMPLES, ids=["regression", "classification", "ensemble"])
def test_a_mutated_file_is_refused_clearly_or_is_a_working_model(sample):
    written, chance, accepted, refused = to_xml(sample), random.Random(1), 0, 0
    for _ in range(400):
        try:
            model = from_xml(mutated(written, chance))
        except ModelFileError as error:
            refused += 1
            assert str(error).isprintable() and len(str(error)) < 600
            continue
        accepted += 1
        assert from_xml(to_xml(model)).trees == model.trees
        assert select_features(model.scope, dict(enumerate(model.features)))
        assert all([text.tree(model), text.rules(model), text.validation(model), html.page(model, "m")])
        assert bool(changes.differences(sample, model)) == (model != sample)
    assert accepted > 50 and refused > 150
