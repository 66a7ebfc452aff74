"""Awkward schemas and values, from `mine` to the scoring view."""

import math

import pytest

import murena
from murena.model.features import refs_of

FARMS = """
    create table farm (id int primary key, acres float8, soil text, income float8);
    create table harvest (id int primary key, farm_id int references farm, tons float8);
    insert into farm select i, 20 * random(), (array['chalk', 'loam', 'peat'])[1 + i % 3]
        from generate_series(1, 400) i;
    insert into harvest select i, ceil(400 * random()), 15 * random() from generate_series(1, 1000) i;
    update farm f set income = random() + 2 * acres + 30 * (soil = 'peat')::int
        + (select coalesce(sum(tons), 0) from harvest where farm_id = f.id);"""
LONG = "é" * 31
CROP = "crop.farm_id=farm.id"

SCHEMAS = {
    "odd names": (
        f"""create schema "a-b (old)"; alter table farm set schema "a-b (old)";
        alter table "a-b (old)".farm rename to "select";
        alter table "a-b (old)"."select" rename income to "a""b'.c";
        alter table "a-b (old)"."select" rename id to "user id";
        alter table "a-b (old)"."select" rename acres to "100%s :x"; alter table harvest add "{LONG}a" int default 1;
        alter table harvest rename tons to "{LONG}b"; alter table harvest rename to "注文 %(t)s" """,
        {"target": '''a-b (old).select."a""b'.c"'''},
    ),
    "names that the compiler uses itself": (
        """alter table harvest rename tons to known; alter table harvest rename farm_id to k0;
        alter table harvest rename to x;
        alter table farm rename acres to p0; alter table farm rename id to r; alter table farm rename to murena_rows""",
        {"target": "murena_rows.income"},
    ),
    "one name in two schemas": (
        """create schema south; create table south.harvest (like harvest, foreign key (farm_id) references farm);
        with moved as (delete from harvest where id % 2 = 0 returning *) insert into south.harvest select * from moved;
        create table south.farm (id int primary key, income float8)""",
        {"target": "public.farm.income"},
    ),
    "composite keys in another order": (
        """alter table farm add a int, add b text; alter table harvest add b text, add a int;
        update farm set a = id / 20, b = id % 20; update harvest set a = farm_id / 20, b = farm_id % 20;
        alter table harvest drop farm_id; alter table farm drop id, add primary key (a, b);
        alter table harvest add foreign key (b, a) references farm (b, a)""",
        {},
    ),
    "a shared primary key": (
        """create table land (id int primary key references farm, acres float8);
        insert into land select id, acres from farm;
        alter table farm drop acres""",
        {},
    ),
    "cycles": (
        """alter table farm add best int references harvest, add neighbour int references farm;
        update farm set best = ceil(1000 * random()), neighbour = ceil(400 * random())""",
        {},
    ),
    "foreign keys on the partitions": (
        """create table crop (like harvest) partition by hash (id);
        create table "crop-0" partition of crop (foreign key (farm_id) references farm)
            for values with (modulus 2, remainder 0);
        create table "crop (1)" partition of crop for values with (modulus 2, remainder 1);
        insert into crop select * from harvest; drop table harvest""",
        {},
    ),
    "a partitioned target": (
        """alter table farm rename to old; create table farm (like old including all) partition by range (id);
        create table low partition of farm for values from (0) to (200); create table high partition of farm default;
        insert into farm select * from old; drop table old cascade;
        alter table harvest add foreign key (farm_id) references farm""",
        {},
    ),
    "inheritance": (
        """create table late_harvest (frost bool) inherits (harvest);
        with moved as (delete from harvest where id % 2 = 0 returning *) insert into late_harvest select *
            from moved""",
        {},
    ),
    "views": (
        "create view holding as select * from farm; create materialized view crop as select farm_id, tons from harvest",
        {"target": "holding.income", "key": "holding.id", "link": "crop.farm_id=holding.id"},
    ),
    "a link that dangles, between two types": (
        """create table crop as select farm_id::numeric, tons from harvest union all select 9999, 5;
        drop table harvest""",
        {"link": CROP},
    ),
    "uuid keys": (
        """alter table harvest drop constraint harvest_farm_id_fkey, alter farm_id type uuid
            using md5(farm_id::text)::uuid;
        alter table farm alter id type uuid using md5(id::text)::uuid;
        alter table harvest add foreign key (farm_id) references farm""",
        {},
    ),
    "a date in the key": (
        """create table crop as select date '2000-01-01' + farm_id as farm_id, tons from harvest; drop table harvest;
        alter table farm alter id type date using date '2000-01-01' + id""",
        {"link": CROP},
    ),
}
VALUES = {
    "real": "alter table farm alter acres type real",
    "money": """alter table farm alter income type money using income::numeric;
        alter table harvest alter tons type money using tons::numeric""",
    "bigint": "alter table harvest alter tons type bigint using tons * 6e17",
    "numeric": """alter table harvest alter tons type numeric using tons * 1e40;
        insert into harvest values (0, 1, 1e999)""",
    "nested domains": "create domain a as numeric(9, 4); create domain b as a; alter table farm alter acres type b",
    "an enum": """create type soil as enum ('peat', 'loam', 'chalk');
        alter table farm alter soil type soil using soil::soil""",
    "a boolean": "alter table farm alter soil type bool using soil = 'peat'",
    "an interval": "alter table harvest alter tons type interval using tons * interval '1 day'",
    "a time of day": "alter table farm alter acres type time using time '00:00' + acres * interval '1 hour'",
    "dates, some infinite": """alter table farm alter acres type date using date '2020-01-01' + (50 * acres)::int;
        update farm set acres = 'infinity' where id = 1; update farm set acres = '-infinity' where id = 2""",
    "a huge offset": "update farm set acres = acres + 1e12, income = income + 1e9",
    "huge and tiny scales": """update farm set acres = acres * 1e30, income = income * 1e-20;
        update harvest set tons = tons * 1e-30""",
    "NaN and infinities": """insert into harvest select -i, i,
            (array['NaN', 'Infinity', '-Infinity', null])[1 + i % 4]::float8
        from generate_series(1, 99) i; update farm set income = 'NaN' where id < 9;
        alter table farm add empty int, add void text""",
    "types that cannot be used": """alter table farm add doc json default '{}', add spot point default
            '(1,2)', add tags int[];
        alter table harvest add page xml, add raw bytea default 'a', add during daterange""",
    "text that looks like SQL or XML": """update farm set soil = case soil when 'peat' then E''');
        --\\\\ %s ]]>\\n\\x07Größe'
        when 'loam' then '' else 'NULL' end""",
}


def mined(db, target="farm.income", **options):
    return murena.connect(db.url).mine(target, name="m", **options)


def predictions(db):
    return [value for (value,) in db.sql("select prediction from murena.m m order by m")]


@pytest.mark.parametrize("case", [*SCHEMAS, *VALUES])
def test_the_planted_effects_are_found(db, case):
    change, options = SCHEMAS.get(case) or (VALUES[case], {})
    db.sql(FARMS + change)
    mined(db, **options)
    assert len(predictions(db)) == 400
    assert murena.connect(db.url).evaluate("m").scores["r2"] > 0.98


def test_keys_are_never_predictors_whatever_their_names(db):
    db.sql(FARMS + "update farm set income = income + id")
    mined(db)
    before = predictions(db)
    murena.connect(db.url).drop("m")
    db.sql("alter table farm rename id to size; alter table harvest rename farm_id to weight")
    model = mined(db).model
    assert {ref.column.name for feature in model.features for ref in refs_of(feature)} <= {"acres", "soil", "tons"}
    assert predictions(db) == pytest.approx(before)


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        ("alter table farm drop id cascade", {}, "no key"),
        ("", {"key": "farm.soil"}, "farm.soil repeats"),
        ("create table price as select soil from farm", {"link": "farm.soil=price.soil"}, "price.soil repeats"),
        ("create table copy () inherits (farm); insert into copy select * from farm", {}, "farm.id repeats"),
        ("alter table farm rename id to leaf", {}, "renames it"),
        ("create schema south; create table south.farm (income int)", {}, "public.farm or south.farm"),
        ("", {"link": "farm.soil=harvest.id"}, "Cannot use --link"),
        ("", {"where": "id <= 5"}, "5 rows"),
        ("update farm set income = null", {}, "No rows"),
    ],
)
def test_refusals_change_nothing(db, change, options, words):
    db.sql(FARMS + change)
    with pytest.raises(murena.MurenaError, match=words):
        mined(db, **options)
    assert db.one("select to_regnamespace('murena')") is None


def test_a_parent_that_is_unique_only_in_one_partition_multiplies_no_row(db):
    db.sql(f"""{FARMS} create table price (soil text, year int, euros float8) partition by list (year);
        create table price_1 partition of price (unique (soil)) for values in (1);
        create table price_2 partition of price default;
        insert into price select soil, year, avg(income) from farm, generate_series(1, 2) year group by 1, 2;
        alter table farm add foreign key (soil) references price_1 (soil)""")
    assert "price" in murena.connect(db.url).schema("farm.income").skipped


def test_a_constant_target_is_predicted(db):
    db.sql(FARMS + "update farm set income = 7")
    assert mined(db).model.leaves == 1
    assert set(predictions(db)) == {7}


def test_without_foreign_keys_mine_says_so(db):
    db.sql(FARMS + "alter table harvest drop constraint harvest_farm_id_fkey")
    assert "No foreign keys" in " ".join(mined(db).notes)


def test_wild_new_rows_are_scored_and_disturb_no_other(db):
    db.sql(FARMS)
    low, high = mined(db).model.bounds
    before = predictions(db)
    wild = "unnest('{NaN, Infinity, -Infinity, 1e308, -1e308, 1e59, 5e-324, NULL}'::float8[]) with ordinality u(v, n)"
    db.sql(f"""insert into farm select 1000 + n, v, (array['lava', null])[1 + n % 2] from {wild};
        insert into harvest select 2000 + 10 * n + k, 1000 + n, v from {wild}, generate_series(1, 3) k""")
    after = predictions(db)
    assert after[:400] == pytest.approx(before)
    assert [math.isfinite(value) and low <= value <= high for value in after[400:]] == [True] * 8


def test_predictions_do_not_depend_on_the_readers_settings(db):
    db.sql("""create table ride (id int primary key, starts timestamptz, fare float8);
        create table tip (ride_id int references ride, given date, amount float8);
        insert into ride select i, timestamptz '2023-01-01 Z' + random() * interval '300 days'
            from generate_series(1, 500) i;
        insert into tip select id, (starts at time zone 'UTC')::date + n, 10 * random()
            from ride, generate_series(-2, 1) n;
        update ride r set fare = 20 * (extract(hour from starts at time zone 'UTC') < 6)::int
            + (select sum(amount) from tip where ride_id = r.id and given < (starts at time zone 'UTC')::date)""")
    assert mined(db, "ride.fare").model.validation.scores["r2"] > 0.95
    before = predictions(db)
    for zone in ("Pacific/Kiritimati", "America/Los_Angeles"):
        db.sql(f"set timezone = '{zone}'; set datestyle = 'German, DMY'; set search_path = ''")
        assert predictions(db) == pytest.approx(before)


def test_held_out_targets_do_not_return_through_a_parent(db):
    db.sql(f"""{FARMS} create table village (id int primary key); insert into village select generate_series(0, 39);
        alter table farm add village int references village;
        update farm set village = id % 40, income = income + 3 * (id % 40)""")
    mined(db, where="id <= 300")
    before = predictions(db)
    db.sql("update farm set income = 100 * random() where id > 300")
    mined(db, where="id <= 300")
    assert predictions(db) == pytest.approx(before)
