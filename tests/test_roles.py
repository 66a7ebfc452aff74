"""Roles that may only read, or may read only some rows."""

import psycopg
import pytest

import murena
from tests.faults import FARMS, QUICK, mine
from tests.searches import assert_same_model
from tests.stored import OBJECTS, role

ROW_HOLDERS = """select oid::regclass::text from pg_class where relnamespace::regnamespace::text ~ '^murena'
    and relkind in ('r', 'm', 'v') and relname ~ '^m(__|$)'"""
POLICY = "alter table farm enable row level security; create policy own on farm using (id <= 80)"


@pytest.mark.parametrize("search", ["sample", "boat", "sql"])
def test_a_read_only_role_mines_to_a_file_and_skips_what_it_cannot_read(db, tmp_path, search):
    db.sql(FARMS)
    wanted = mine(db.url, no_store=True, search=search).model
    with role(db) as (name, client):
        db.sql(f"""create table audit as select id as farm_id, income as finding from farm;
            alter table audit add foreign key (farm_id) references farm;
            alter table harvest add secret float8 default random();
            grant select on farm to {name}; grant select (id, farm_id, tons) on harvest to {name};
            revoke temporary on database {db.connection.info.dbname} from public;
            alter role {name} set default_transaction_read_only = on""")
        skipped = str(client.schema("farm.income"))
        assert "audit" in skipped and "secret" in skipped
        client.mine("farm.income", search=search, out=tmp_path / "m.xml", no_store=True, **QUICK)
    assert db.sql(OBJECTS) == []
    assert_same_model(murena.connect(db.url).import_(tmp_path / "m.xml").model, wanted)


def rows_shown(db, reader):
    """For each of the model's relations that the role can read, the number of farms in it."""
    shown = {}
    for (relation,) in db.sql(ROW_HOLDERS):
        try:
            with db.connection.transaction():
                db.sql(f"set local role {reader}")
                shown[relation] = len({row[0] for row in db.sql(f"select * from {relation}")})
        except psycopg.errors.InsufficientPrivilege:
            continue
    return shown


@pytest.mark.parametrize("search", ["sample", "boat", "sql"])
def test_default_privileges_show_a_role_no_row_that_it_could_not_read(db, search):
    db.sql(FARMS)
    client = murena.connect(db.url)
    with role(db) as (reader, _):
        db.sql(f"alter default privileges grant select on tables to {reader}")
        assert mine(db.url, search=search).kept and rows_shown(db, reader) == {}
        db.sql("delete from farm where id not in (select farm_id from harvest)")
        assert client.update("m").kept and client.save("m").rows and rows_shown(db, reader) == {}


@pytest.mark.parametrize("search", ["sample", "boat"])
def test_row_security_holds_even_for_a_role_that_may_read_every_table(db, search):
    db.sql(f"{FARMS}; {POLICY}")
    assert mine(db.url, search=search).rows == 200
    with role(db) as (reader, _):
        db.sql(f"grant pg_read_all_data to {reader}")
        assert rows_shown(db, reader) == dict.fromkeys(["murena.m", "murena.m__features", "murena.m__shares"], 80)
        db.sql(f"set role {reader}")
        assert db.sql("select id from murena.m(array[80, 81])") == [(80,)]


def test_a_miner_under_row_security_learns_from_its_own_rows(db, always_sharing):
    db.sql(f"{FARMS}; {POLICY}; grant select on farm, harvest to public")
    with role(db) as (_, client):
        found = client.mine("farm.income", no_store=True, **QUICK)
    assert found.rows == 80 and found.model.bounds == db.one("select min(income), max(income) from farm where id <= 80")


def test_default_privileges_let_nobody_write_the_sql_that_update_runs(db):
    db.sql(FARMS)
    with role(db) as (writer, client):
        db.sql(f"alter default privileges grant all on tables to {writer}")
        mine(db.url, where="id > 5")
        writable = """select oid::regclass from pg_class where relnamespace::regnamespace::text ~ '^murena'
            and relname !~ '^m(__|$)' and has_table_privilege(%s, oid, 'insert, update, delete, truncate, trigger')"""
        assert db.sql(writable, writer) == [] and client.list()[0].name == "m"


def test_no_rows_are_kept_if_a_table_that_only_lends_its_time_has_row_security(db):
    db.sql("""create table account (id int primary key, opened date, spent float8);
        create table batch (id int primary key, booked date);
        create table entry (id int primary key, account_id int references account, batch_id int references batch);
        insert into batch values (1, '2020-01-01'), (2, '2022-01-01');
        insert into account select i, '2021-01-01', i % 5 from generate_series(1, 100) i;
        insert into entry select row_number() over (), a.id, 1 + (n > spent)::int
            from account a, generate_series(1, 4) n""")
    client, options = murena.connect(db.url), {"as_of": "account.opened", "depth": 1}
    assert client.mine("account.spent", **options).kept
    db.sql("alter table batch enable row level security")
    found = client.mine("account.spent", **options)
    assert found.model.scope.borrowed_times and found.model.features and not found.kept


def test_no_rows_are_kept_if_a_subquery_in_an_option_reads_a_secured_table(db):
    db.sql(f"{FARMS}; create table allowed as select id from farm where id > 20")
    where = "id in (select id from allowed)"
    assert mine(db.url, where=where).kept
    db.sql("alter table allowed enable row level security")
    assert not mine(db.url, where=where).kept
