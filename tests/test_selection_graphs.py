"""Mr-SMOTI's refinements as tests of features: the two children of a split divide their parent's rows."""

from dataclasses import replace

import pytest

from murena.compile.nodes import node_queries
from murena.model.features import Aggregate, Comparison, Condition, Graph, Reading, Reduction, Ref, Value
from murena.model.schema import Arc, Column, Kind, Link, Table
from murena.model.scope import Scope
from murena.model.tree import Branch, Leaf, Split, Test
from tests import models

TABLES = """
    create table customer (id int primary key, age int, credit float8);
    create table purchase (id int primary key, customer int references customer, channel text);
    create table detail (purchase int references purchase, quantity int);
    insert into customer values (1, 30), (2, 50), (3, null), (4, 20), (5, 60);
    insert into purchase values (1, 1, 'web'), (2, 2, 'web'), (3, 3, 'shop'), (4, 3, 'web'),
        (5, 4, null), (6, null, 'web');
    insert into detail values (1, 5), (2, 50), (3, 5), (4, 50), (6, 5), (null, 5)"""


def column(table, name, kind=Kind.INTEGER):
    return Column(Table("public", table), name, kind)


ORDERS = (Arc(Link((column("purchase", "customer"),), (column("customer", "id"),)), down=True),)
DETAILS = (*ORDERS, Arc(Link((column("detail", "purchase"),), (column("purchase", "id"),)), down=True))
AGE = Value(Reading.NUMBER, (Ref((), column("customer", "age")),))
QUANTITY = Value(Reading.NUMBER, (Ref(DETAILS, column("detail", "quantity")),))
SMALL, LARGE = (Condition(QUANTITY, side, 22.0) for side in (Comparison.AT_MOST, Comparison.ABOVE))
WEB = Condition(
    Value(Reading.CATEGORY, (Ref(ORDERS, column("purchase", "channel", Kind.TEXT)),)), Comparison.EQUAL, "web"
)


def some(path, *conditions):
    return Aggregate(Graph(path, conditions), Reduction.EXISTS), 0.5


@pytest.mark.parametrize(
    ("parent", "refinement", "above", "rest"),
    [
        pytest.param(None, (AGE, 40.0), {2, 5}, {1, 3, 4}, id="a condition on the target keeps its NULLs"),
        pytest.param(None, some(ORDERS), {1, 2, 3, 4}, {5}, id="an absent arc survives a NULL foreign key"),
        pytest.param(some(ORDERS), some(ORDERS, WEB), {1, 2, 3}, {4}, id="a condition on a neighbour"),
        pytest.param(some(ORDERS), some(DETAILS), {1, 2, 3}, {4}, id="an arc two steps away"),
        pytest.param(some(DETAILS), some(DETAILS, SMALL), {1, 3}, {2}, id="a condition two steps away"),
        pytest.param(some(DETAILS), some(DETAILS, LARGE), {2, 3}, {1}, id="its negation is another split"),
        pytest.param(some(DETAILS), some(DETAILS, WEB, SMALL), {1}, {2, 3}, id="conditions hold on the same order"),
        pytest.param(None, some(DETAILS, SMALL), {1, 3}, {2, 4, 5}, id="look-ahead adds arcs and a condition"),
        pytest.param(
            some(DETAILS), (Aggregate(Graph(DETAILS), Reduction.MIN, QUANTITY), 22.0), {2}, {1, 3}, id="min is some <="
        ),
        pytest.param(
            some(DETAILS), (Aggregate(Graph(DETAILS), Reduction.MAX, QUANTITY), 22.0), {2, 3}, {1}, id="max is some >"
        ),
    ],
)
def test_siblings_divide_their_parents_rows(db, parent, refinement, above, rest):
    db.sql(TABLES)
    splits = [each for each in (parent, refinement) if each]
    root = Branch(1, (), Leaf((0.0,)))
    for number, (_, threshold) in reversed(list(enumerate(splits))):
        root = Branch(1, (), Split(Test(number, threshold, null_passes=True), Branch(1, (), Leaf((0.0,))), root))
    scope = Scope(column("customer", "credit", Kind.FLOAT), (column("customer", "id"),))
    model = replace(models.regression(), scope=scope, features=tuple(each for each, _ in splits), trees=(root,))

    *_, divided, at_most, greater = (sorted(key for (key,) in db.sql(sql)) for sql in node_queries(model, "").values())

    assert (greater, at_most, divided) == (sorted(above), sorted(rest), sorted(above | rest))
