"""The scoring view against readers that share no code with it."""

from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

import murena
from murena.model.schema import Kind
from tests import models, stored


def read_and_score(root, values):
    """The steps of docs/model-format.md, for one regression tree."""
    nodes, inputs = list(root.find("trees/tree")), {each.get("id"): each for each in root.find("inputs")}
    node, steps = nodes[0], []
    while node.tag != "leaf":
        side = None
        if node.tag == "regression":
            steps.append((inputs[node.get("input")], float(node.get("slopes"))))
        elif (value := values[node.get("feature")]) is None:
            side = "yes" if node.get("null-passes") == "true" else "no"
        elif node.get("threshold"):
            side = "yes" if value <= float(node.get("threshold")) else "no"
        else:
            side = "yes" if value in [each.get("value") for each in node.iter("category")] else "no"
        (node,) = (each for each in nodes if (each.get("parent"), each.get("side")) == (node.get("node"), side))

    def held(number, ends):
        return min(max(number, float(ends.get("low"))), float(ends.get("high")))

    total, ranges = float(node.get("values")), {each.get("input"): each for each in node.iter("range")}
    for item, slope in steps:
        value = values[item.get("feature")]
        if item.get("form") in ("category", "missing"):
            value = value == item.get("category")
        total += slope * held(float(item.get("if-null")) if value is None else value, ranges.get(item.get("id"), item))
    return held(total, root.find("bounds")), int(node.get("node"))


def test_another_reader_of_the_xml_predicts_the_same(db):
    client = stored.fill(db)
    stored.store(client, models.regression())
    root, features = ElementTree.fromstring(client.show("m", "xml")), stored.features_by_key(db)
    assert any(None in values for values in features.values())
    for key, *scored in db.sql('select "Id", prediction, leaf from murena.m'):
        values = {f"f{number}": value for number, value in enumerate(features[key], 1)}
        assert scored == pytest.approx(read_and_score(root, values))


@pytest.mark.parametrize(
    ("kind", "read_as", "threshold", "texts", "widened"),
    [
        ("real", Kind.FLOAT, 0.1, ["0.099999994", "0.1", "0.10000001"], lambda text: float(np.float32(text))),
        ("numeric", Kind.NUMERIC, 0.1, ["0.1", "0.10000000000000000001", "0.10000000000000002"], float),
        ("bigint", Kind.INTEGER, 2.0**53, [str(2**53 + step) for step in range(3)], float),
    ],
)
def test_each_type_meets_a_threshold_as_its_nearest_double(db, kind, read_as, threshold, texts, widened):
    db.sql(f"create table t (id int primary key, x {kind}, y float8)")
    db.sql(f"insert into t select n, x::{kind} from unnest(%s::text[]) with ordinality u(x, n)", texts)
    client = murena.connect(db.url)
    key, x, y = (models.column("t", *each) for each in (("id", Kind.INTEGER), ("x", read_as), ("y", Kind.FLOAT)))
    tree = models.split(models.Test(0, threshold), models.leaf(5, 1000.0), models.leaf(5, 2000.0))
    model = models.regression()
    model = replace(model, scope=models.Scope(y, (key,)), features=(models.number((), x),), inputs=(), trees=(tree,))
    stored.store(client, replace(model, profiles=model.profiles[:1], interval=None))
    wanted = [(1000 if widened(text) <= threshold else 2000,) for text in texts]
    assert db.sql("select prediction from murena.m order by id") == wanted and len(set(wanted)) == 2
