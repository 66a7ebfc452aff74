"""Paths straight to the rows that share two parents."""

import pytest

import murena

STORES = """
    create table shop (id int primary key);
    create table item (id int primary key);
    insert into shop select generate_series(1, 30);
    insert into item select generate_series(1, 40);
    create table sale (
        id serial primary key, shop_id int references shop, item_id int references item, day date, units float8);
    insert into sale (shop_id, item_id, day, units)
        select shop.id, item.id, date '2024-01-01' + (random() * 200)::int, random() * 10
        from shop, item, generate_series(1, 6);
    create table plan (
        id serial primary key, store int references shop, item_id int references item, day date, need float8);
    insert into plan (store, item_id, day)
        select shop.id, item.id, date '2024-03-01' + (random() * 140)::int from shop, item;
    update plan p set need = 5 + 2 * coalesce(
        (select sum(units) from sale s where (s.shop_id, s.item_id) = (p.store, p.item_id) and s.day < p.day), 0);
    analyze"""
SOLD = "sum(sale[same item_id, shop_id as store].units)"

ORDERS = """
    create table region (id int primary key);
    create table item (id int primary key);
    create table buyer (id int primary key, worth float8);
    insert into region select generate_series(1, 20);
    insert into item select generate_series(1, 50);
    insert into buyer select generate_series(1, 600);
    create table tariff (
        region_id int references region, item_id int references item, fee float8, primary key (region_id, item_id));
    insert into tariff select region.id, item.id, random() * 10 from region, item;
    create table parcel (
        id serial primary key, buyer_id int references buyer, region_id int references region,
        item_id int references item);
    insert into parcel (buyer_id, region_id, item_id)
        select id, 1 + floor(random() * 20), 1 + floor(random() * 50) from buyer, generate_series(1, 4);
    update buyer b set worth =
        (select 3 * sum(fee) from parcel join tariff using (region_id, item_id) where buyer_id = b.id);
    analyze"""


def paths(db, target, **options):
    return [each.path for each in murena.connect(db.url).schema(target=target, **options).paths]


def worst_miss(db, table, target):
    return db.one(f"select max(abs(prediction - {target})) from murena.m join {table} using (id)")


@pytest.mark.parametrize("search", ["sample", "sql"])
def test_the_history_of_a_pair_of_parents_is_found_and_later_rows_are_not_seen(db, search):
    db.sql(STORES)
    murena.connect(db.url).mine(target="plan.need", name="m", as_of="plan.day", search=search)
    assert db.sql("select distinct term from murena.terms where term like '%sale%'") == [(SOLD,)]
    db.sql("insert into sale (shop_id, item_id, day, units) select store, item_id, day, 9 from plan")
    assert worst_miss(db, "plan", "need") < 0.05


def test_a_related_row_reaches_the_row_that_its_two_parents_pick(db):
    db.sql(ORDERS)
    client = murena.connect(db.url)
    client.mine(target="buyer.worth", name="m")
    assert "sum(tariff[same item_id, region_id].fee) via parcel" in client.show("m")
    assert worst_miss(db, "buyer", "worth") < 0.05
    assert "tariff.fee" in client.explain("m", 1).related[0].columns


def test_a_shortcut_survives_export_and_update_follows_its_rows(db, tmp_path):
    db.sql(ORDERS)
    client = murena.connect(db.url)
    client.mine(target="buyer.worth", name="m", search="boat")
    client.export("m", tmp_path / "m.xml")
    client.import_(tmp_path / "m.xml", name="copy")
    assert db.sql("select * from murena.copy order by 1") == db.sql("select * from murena.m order by 1")
    db.sql("update tariff set fee = fee / 2 where item_id = 7")
    assert client.update("m").version == 2


def test_a_shortcut_counts_as_two_foreign_keys_and_needs_both_parents(db):
    db.sql(STORES)
    shortcut = "sale[same item_id, shop_id as store]"
    assert shortcut in paths(db, "plan.need", depth=2)
    for options in ({"depth": 1}, {"exclude": ["shop"]}, {"exclude": ["sale.item_id"]}):
        assert not any("sale[same" in path for path in paths(db, "plan.need", **options))


def test_a_column_that_both_foreign_keys_hold_is_matched_once(db):
    db.sql("""
        create table shop (firm int, id int, primary key (firm, id));
        create table item (firm int, id int, primary key (firm, id));
        create table sale (id int primary key, firm int, shop int, item int,
            foreign key (firm, shop) references shop, foreign key (firm, item) references item);
        create table plan (id int primary key, firm int, shop int, item int, need float8,
            foreign key (firm, shop) references shop, foreign key (firm, item) references item)""")
    assert "sale[same firm, item, shop]" in paths(db, "plan.need")


def test_no_shortcut_repeats_a_declared_foreign_key_or_multiplies_related_rows(db):
    db.sql(ORDERS + "; alter table parcel add foreign key (item_id, region_id) references tariff (item_id, region_id)")
    assert not any("parcel > tariff[same" in path for path in paths(db, "buyer.worth"))
    db.sql("alter table tariff drop constraint tariff_pkey cascade")
    assert paths(db, "buyer.worth") == ["parcel", "parcel > tariff[same item_id, region_id]"]
    db.sql("insert into tariff select * from tariff")
    assert not any("parcel > tariff[same" in path for path in paths(db, "buyer.worth"))


def test_a_table_that_only_a_shortcut_reaches_does_not_set_the_as_of_time(db):
    db.sql(ORDERS)
    db.sql("""
        insert into region select generate_series(21, 100);
        insert into item select generate_series(51, 100);
        insert into tariff select region.id, item.id, 1 from region, item on conflict do nothing;
        alter table tariff add set_on date default '2020-01-01';
        alter table buyer add joined date default '2021-01-01', add approved date default '2021-02-01'""")
    found = murena.connect(db.url).schema(target="buyer.worth")
    assert [each.path for each in found.paths if "tariff" in each.path] == ["parcel > tariff[same item_id, region_id]"]
    assert found.as_of is None and "Undecided" not in " ".join(found.time)


def test_shortcuts_to_the_target_table_need_a_time_and_crowd_out_no_other(db):
    db.sql(STORES)
    for parent in ("a", "b", "c"):
        db.sql(f"create table {parent} as select generate_series(1, 99) id; alter table {parent} add primary key (id)")
        db.sql(f"alter table plan add {parent}_id int default 1 references {parent}")
    timed, timeless = (paths(db, "plan.need", as_of=as_of) for as_of in ("plan.day", "none"))
    assert [path for path in timeless if "[same" in path] == ["sale[same item_id, shop_id as store]"]
    assert sum(path.startswith("plan[same") for path in timed) == 4


def test_crossed_columns_are_named_even_where_they_are_the_key(db):
    db.sql("""
        create table port (id int primary key);
        create table route (src int references port, dst int references port, y float8, primary key (src, dst));
        create table flight (id int primary key, src int references port, dst int references port)""")
    assert "flight[same src as dst, dst as src]" in paths(db, "route.y")
