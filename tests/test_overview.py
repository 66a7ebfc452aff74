"""`murena schema`: what is used, what is skipped, and the keys and links that it proposes."""

import json
import secrets
import shlex

import pytest
from click.testing import CliRunner

import murena
from murena.cli import main

WAREHOUSE = """
    create table dim_customers as select i as id, 'c' || i as name, i % 7 as children, 1 + i % 3 as region_id,
        (array['DE', 'FR', 'PT'])[1 + i % 3] as lives_in, random() as spend from generate_series(1, 200) i;
    create table "order lines" as select i as line_no, 1 + i % 205 as "CustomerID", 900 + i as category_id,
        1 + i % 9 as quantity from generate_series(1, 600) i;
    create table countries as select unnest(array['DE', 'FR', 'PT', 'UK']) as iso, random() as tax;
    create table categories as select generate_series(1, 9) as id;
    create table regions as select 1 + i / 2 as id from generate_series(0, 5) i;
    create table far as select generate_series(1, 5) as id, 1 as category_id"""


def test_proposed_options_can_be_pasted(db):
    db.sql(WAREHOUSE)
    proposals = murena.connect(db.url).schema("dim_customers.spend").proposals
    # Not the category, whose values are not found; nor the region, which repeats; nor numbers that merely fit.
    assert sorted(proposals) == [
        "--key dim_customers.id",
        "--link 'order lines.CustomerID=dim_customers.id'",
        "--link dim_customers.lives_in=countries.iso",
    ]
    arguments = ["schema", "--db", db.url, "--target", "dim_customers.spend", *shlex.split(" ".join(proposals))]
    shown = json.loads(CliRunner().invoke(main, [*arguments, "--json"]).stdout)
    assert shown["proposals"] == []
    assert {each["path"] for each in shown["paths"]} >= {"countries", "order lines"}


def test_composite_keys_and_self_references_are_proposed(db):
    db.sql("""create table room (house int, door int, rent float8, primary key (house, door));
        create table staff (id int primary key, manager_id int, door int, house int);
        insert into room select i / 5, i % 5, random() from generate_series(0, 49) i;
        insert into staff select i, nullif(i / 2, 0), i % 5, i % 10 from generate_series(1, 30) i""")
    assert murena.connect(db.url).schema("room.rent").proposals == [
        "--link staff.house,door=room.house,door",
        "--link staff.manager_id=staff.id",
    ]


def test_a_table_without_any_likely_key_is_refused(db):
    db.sql("create table t as select i % 2 as id, i % 3 as y from generate_series(1, 50) i")
    with pytest.raises(murena.DataError, match="unique together"):
        murena.connect(db.url).schema("t.y")


def test_roles_and_reasons(db):
    role = f"murena_test_{secrets.token_hex(4)}"
    db.sql(f"""create table farm (id int primary key, acres real, soil text, shape polygon, secret int, income money);
        create table harvest (id serial primary key, farm_id int references farm, day date, tons numeric);
        create table audit (farm_id int references farm); create table old (farm_id int references farm);
        create table island (id int);
        insert into farm (id, income) select i, i from generate_series(1, 20) i;
        insert into harvest (farm_id, day) select 1 + i % 20, '2024-01-01' from generate_series(1, 60) i;
        create role {role}; grant select on harvest, old, island to {role};
        grant select (id, acres, soil, shape, income) on farm to {role}""")
    try:
        url = f"{db.url}{'&' if '?' in db.url else '?'}options=-crole%3D{role}"
        found = murena.connect(url).schema("farm.income", exclude="old")
    finally:
        db.sql(f"drop owned by {role}; drop role {role}")
    farm, harvest = found.tables
    assert (farm.columns, harvest.columns) == (
        {"acres": "number", "soil": "category"},
        {"day": "moment", "tons": "number"},
    )
    assert farm.skipped == {
        "id": "a key",
        "shape": "its type, polygon, cannot be used",
        "secret": "this role may not read it",
        "income": "the target",
    }
    assert found.skipped == {
        "audit": "this role may not read it",
        "island": "no usable path within --depth 4",
        "old": "excluded",
    }
    assert [(each.path, each.rows) for each in found.paths] == [("harvest", 3)]
    assert all(words in found.text() for words in ("audit", "polygon", "snapshot", "about 3 rows"))


def test_a_path_that_multiplies_rows_is_named(db):
    db.sql("""create table shop (id int primary key, profit float8); create table kind (id int primary key);
        create table sale (shop_id int references shop, kind_id int references kind);
        insert into shop select i, i from generate_series(1, 50) i; insert into kind values (0), (1);
        create table review (kind_id int references kind);
        insert into sale select 1 + i % 50, i % 2 from generate_series(1, 2000) i;
        insert into review select i % 2 from generate_series(1, 2000) i""")
    assert "repeat" in murena.connect(db.url).schema("shop.profit").skipped["sale > kind > review"]
