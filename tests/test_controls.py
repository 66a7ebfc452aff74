"""The options that limit what the search reads and how long it takes, and the note about a likely leak."""

import re

import pytest

import murena
from murena.model.features import paths_of, refs_of

SHOP = """
    create table customer (id int primary key, postcode int, age int, spend float8);
    create table purchase (id int primary key, customer_id int references customer, amount float8, deleted bool);
    create table item (purchase_id int references purchase, weight float8);
    create table visit (customer_id int references customer, minutes float8);
    insert into customer select i, 1000 + i % 12, 20 + 50 * random() from generate_series(1, 600) i;
    insert into purchase select i, 1 + i % 600, 10 * random(), random() < 0.3 from generate_series(1, 1800) i;
    insert into item select id, 10 * random() from purchase;
    insert into visit select id, 10 * random() from customer;
    update customer c set spend = random() + 8 * (postcode % 2) + (select minutes from visit where customer_id = c.id)
        + (select sum(weight) + coalesce(sum(amount) filter (where not deleted), 0)
           from purchase p join item on purchase_id = p.id where customer_id = c.id);
    analyze"""


@pytest.fixture
def mine(db):
    db.sql(SHOP)
    return lambda **options: murena.connect(db.url).mine("customer.spend", name="m", **options)


def tables_of(model):
    return {arc.table.name for feature in model.features for path in paths_of(feature) for arc in path}


@pytest.mark.parametrize(
    ("options", "tables"),
    [
        ({}, {"purchase", "item", "visit"}),
        ({"only": ["purchase", "item"]}, {"purchase", "item"}),
        ({"only": ["item", "visit"]}, {"visit"}),
        ({"exclude": "purchase.customer_id"}, {"visit"}),
        ({"depth": 1}, {"purchase", "visit"}),
        ({"depth": 0}, set()),
    ],
)
def test_limits_on_tables(mine, options, tables):
    assert tables_of(mine(**options).model) == tables


def test_a_filter_holds_in_training_and_in_scoring(db, mine):
    model = mine(filter="purchase: not deleted", only="purchase").model
    assert "deleted" not in {ref.column.name for feature in model.features for ref in refs_of(feature)}
    read = "select id, round(prediction::numeric, 6) from murena.m order by id"
    before = db.sql(read)
    db.sql("update purchase set amount = 99 where deleted")
    assert db.sql(read) == before
    db.sql("update purchase set deleted = false")
    assert db.sql(read) != before


def test_an_integer_code_can_be_a_category(mine):
    model = mine(category="customer.postcode").model
    assert [each.is_category for each in model.features if "postcode" in str(each)] == [True]


def test_a_column_that_looks_like_a_key_can_be_a_number(db):
    db.sql(
        "create table t as select i as id, i % 50 as level_id, i % 50 + random() as y from generate_series(1, 300) i"
    )
    client = murena.connect(db.url)
    assert client.mine("t.y", key="t.id").model.validation.scores["r2"] < 0.1
    assert client.mine("t.y", key="t.id", number="t.level_id").model.validation.scores["r2"] > 0.99


def test_when_time_runs_out_a_model_is_stored_and_the_output_says_so(db, mine):
    assert "time limit" in " ".join(mine(time_limit=0).notes)
    assert db.one("select count(prediction) from murena.m") == 600
    assert "time limit" not in " ".join(mine(time_limit=1e6).notes)


def test_a_time_limit_that_is_far_off_changes_no_ensemble(mine):
    assert mine(trees=12, time_limit=1e6).model.trees == mine(trees=12).model.trees


@pytest.mark.parametrize(
    "leak",
    [
        "alter table customer add leak float8; update customer set leak = 1.19 * spend",
        "alter table visit add leak float8; update visit set leak = spend from customer where id = customer_id",
    ],
)
def test_a_leak_is_named_with_the_option_that_removes_it(db, mine, leak):
    db.sql(leak)
    (culprit,) = set(re.findall(r"--exclude (\S+)", " ".join(mine().notes)))
    assert culprit.endswith(".leak")
    assert "--exclude" not in " ".join(mine(exclude=culprit).notes)


def test_a_tiny_ensemble_is_told_that_its_validation_flatters(db):
    db.sql("""create table pond (id int primary key, stock float8);
        create table net (id serial primary key, pond_id int references pond, haul float8);
        insert into pond select generate_series(1, 300);
        insert into net (pond_id, haul) select 1 + i % 300, random() from generate_series(1, 900) i;
        update pond set stock = (select sum(haul) from net where pond_id = pond.id) + 0.5 * random()""")
    client = murena.connect(db.url)
    tiny, larger = (
        client.mine("pond.stock", where=f"id <= {rows}", trees=3, no_store=True).model for rows in (100, 300)
    )
    assert any("--folds" in note for note in tiny.notes) and not any("--folds" in note for note in larger.notes)
