"""The commands from end to end, on models that are really mined."""

import json
import os
import pty
import signal
import subprocess
import sys
from dataclasses import fields

import psycopg
import pytest
import sqlalchemy
from click.testing import CliRunner

import murena
from murena.cli import main
from murena.model.options import Options
from tests.stored import OBJECTS

FARMS = """
    create table farm (id int primary key, acres float8, soil text, income float8);
    create table harvest (id int primary key, farm_id int references farm, tons float8);
    insert into farm select i, 20 * random(), (array['chalk', 'peat'])[1 + i % 2] from generate_series(1, 400) i;
    insert into harvest select i, ceil(400 * random()), 15 * random() from generate_series(1, 1200) i;
    update farm set income = random() + acres * case soil when 'peat' then 5 else -1 end
        + (select coalesce(sum(tons), 0) from harvest where farm_id = farm.id);
    analyze"""
MURENA = [sys.executable, "-m", "murena"]


@pytest.fixture
def run(db):
    db.sql(FARMS)

    def invoke(*words, status=0):
        result = CliRunner(env={"MURENA_DB": db.url}).invoke(main, list(map(str, words)), catch_exceptions=False)
        assert result.exit_code == status, result.stderr
        return json.loads(result.stdout) if "--json" in words else result

    return invoke


def test_a_models_life(db, run, tmp_path):
    assert "No model" in run("list").stderr and run("list", "--json") == {"models": []}
    assert "harvest" in run("schema", "--target", "farm.income").stdout
    mined = run("mine", "--target", "farm.income", "--json")
    assert (mined["name"], mined["version"], mined["rows"]) == ("farm_income", 1, 400)
    assert mined["validation"]["r2"] > 0.95 and mined["kept"]
    for form in ("tree", "rules", "sql", "xml", "html"):
        assert "acres" in run("show", "Farm_Income", "--format", form).stdout
    explained = run("explain", "farm_income", 7, "--json")
    assert explained["base"] + sum(each["share"] for each in explained["shares"]) == pytest.approx(
        explained["prediction"]
    )
    assert "harvest" in run("explain", "farm_income", 7).stdout

    objects = db.sql(OBJECTS)
    assert "unchanged" in run("update", "farm_income").stdout and db.sql(OBJECTS) == objects
    run("evaluate", "farm_income", "--max-drift", 0.25)
    db.sql("update farm set acres = acres + 15, income = income + 100")
    assert "acres" in run("evaluate", "farm_income", "--max-drift", 0.25, status=3).stderr
    assert run("update", "farm_income", "--json")["version"] == 2
    assert not db.sql("select relname from pg_class where starts_with(relname, 'farm_income__v1')")
    assert "farm_income@2 is better" in run("compare", "farm_income@1", "farm_income@2").stdout

    assert run("remine", "farm_income", "--max-leaves", 1, "--where", "id <= 300", "--json")["leaves"] == 1
    assert "--max-leaves" in run("diff", "farm_income").stdout
    again = run("remine", "farm_income", "--where", "", "--json")
    assert (again["rows"], again["leaves"]) == (400, 1)
    assert "version 2" in run("rollback", "farm_income", 2).stdout
    assert run("versions", "farm_income").stdout.count("farm.income") == 4
    assert "400 rows" in run("save", "farm_income").stdout

    db.sql("alter table farm drop acres")
    assert "without farm.acres" in run("list").stdout
    run("remine", "farm_income")
    run("export", "farm_income", tmp_path / "m.xml")
    run("drop", "farm_income")
    assert "farm_income as version 1" in run("import", tmp_path / "m.xml").stdout


def test_classes_and_cut_points(run):
    assert "accuracy" in run("mine", "--target", "farm.soil", "--json")["validation"]
    assert {"accuracy", "log_loss", "auc"} == run("evaluate", "farm_soil", "--json")["scores"].keys()
    assert "actual \\ predicted" in run("evaluate", "farm_soil").stdout
    assert "probability of" in run("explain", "farm_soil", 1).stdout
    cuts = run("discretize", "--target", "farm.soil", "--column", "farm.income", "--json")["cuts"]
    assert cuts and cuts == sorted(cuts)


def test_cross_validation_scores_each_row_once_and_stores_nothing(db, run):
    run("mine", "--target", "farm.income", "--where", "id > 40 -- not the first")
    objects = db.sql(OBJECTS)
    result = run("evaluate", "farm_income", "--folds", 3, "--json")
    assert result["rows"] == 360 and result["scores"]["r2"] > 0.95 and db.sql(OBJECTS) == objects


def test_no_store_writes_only_the_file(db, run, tmp_path):
    assert (
        "Nothing was stored" in run("mine", "--target", "farm.income", "--out", tmp_path / "m.xml", "--no-store").stdout
    )
    assert db.sql(OBJECTS) == [] and [path.name for path in tmp_path.iterdir()] == ["m.xml"]
    assert run("import", tmp_path / "m.xml", "--json")["name"] == "farm_income"


def test_kept_rows_ignore_default_privileges_and_serve_users_views(db, run):
    db.sql("alter default privileges grant select on tables to public")
    kept = [f"murena_internal.{each['name']}" for each in run("mine", "--target", "farm.income", "--json")["kept"]]
    assert {db.one("select has_table_privilege('public', %s, 'select')", each) for each in kept} == {False}
    db.sql(f"create view theirs as select * from {kept[0]}")
    assert "view theirs" in run("remine", "farm_income").stderr and db.one("select count(*) from theirs") == 400


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["mine", "--target", "farm.incme"], "Did you mean income"),
        (["mine", "--target", "farm.income", "--name", "nodes"], "catalog"),
        (["mine", "--target", "farm.income", "--where", "false"], "row"),
        (["mine", "--target", "farm.income", "--trees", "0"], "--trees"),
        (["mine", "--target", "farm.income", "--out", "no/such/folder.xml"], "Cannot write"),
        (["import", "no/such/file.xml"], "Cannot read"),
        (["import", __file__], "XML"),
        (["drop", "gone"], "no model gone"),
        (["update", "gone"], "no model gone"),
        (["show", "\x1b[2J"], "cannot name"),
    ],
)
def test_refusals_say_why_and_change_nothing(db, run, words, complaint):
    result = run(*words, status=1)
    assert complaint in result.stderr and "\x1b" not in result.stderr and not result.stdout
    assert db.sql(OBJECTS) == []


def test_mine_has_every_option():
    typed = {parameter.name for parameter in main.commands["mine"].params}
    assert typed - {"name", "out", "no_store", "db", "as_json", "verbose"} == {field.name for field in fields(Options)}


def test_an_engine_is_accepted_and_left_as_it_was(db, run):
    engine = sqlalchemy.create_engine("postgresql+psycopg://", creator=lambda: psycopg.connect(db.url), pool_size=1)
    settings = "select array_agg(name || setting order by name) from pg_settings where name !~ '^plpgsql'"
    with engine.connect() as connection:
        before = connection.exec_driver_sql(settings).scalar()
    client = murena.connect(engine)
    assert client.mine("farm.income", exclude="harvest", max_leaves=2).leaves == 2
    with pytest.raises(murena.InputError, match="no option max_leafs"):
        client.mine("farm.income", max_leafs=2)
    with engine.connect() as connection:
        assert connection.exec_driver_sql(settings).scalar() == before
    engine.dispose()


def test_light_commands_load_no_heavy_library(db, run):
    def loaded(*words):
        command = [sys.executable, "-X", "importtime", "-m", "murena", *words]
        log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        return {line.rpartition("|")[2].strip() for line in log.splitlines()}

    run("mine", "--target", "farm.income")
    assert loaded("--help") & {"click", "sqlalchemy", "psycopg", "numpy", "lxml"} == {"click"}
    for words in (["list"], ["show", "farm_income"], ["explain", "farm_income", "1"]):
        assert loaded(*words, "--db", db.url) & {"psycopg", "numba", "scipy", "numpy"} == {"psycopg"}


def test_progress_and_colour_need_a_terminal(db, run):
    piped = run("mine", "--target", "farm.income")
    assert "Mining" not in piped.stderr and "\x1b" not in piped.output
    verbose = run("mine", "--target", "farm.income", "--verbose").stderr
    assert "create or replace function" in verbose and "storing the model" in verbose
    screen, terminal = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": "", "MURENA_DB": db.url}
    subprocess.run([*MURENA, "remine", "farm_income"], stdout=terminal, stderr=terminal, env=environment, check=True)
    shown = os.read(screen, 65536).decode()
    os.close(screen), os.close(terminal)
    assert "Mining" in shown and "\x1b[0m" in shown


def test_model_names_complete(db, run):
    run("mine", "--target", "farm.income")
    typed = {"_MURENA_COMPLETE": "bash_complete", "COMP_WORDS": "murena show f", "COMP_CWORD": "2", "MURENA_DB": db.url}
    assert CliRunner(env=typed).invoke(main, prog_name="murena").stdout.split() == ["plain,farm_income"]


def test_the_demo_keeps_its_server_until_interrupted():
    def heed_interrupts():  # a run in the background inherits an ignored one
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(
        [*MURENA, "demo", "--keep"], stdout=subprocess.PIPE, text=True, preexec_fn=heed_interrupts
    ) as demo:
        try:
            url = next(line for line in demo.stdout if "MURENA_DB=" in line).split("'")[1]
            assert murena.connect(url).list()[0].scores["r2"] > 0.9
        finally:
            demo.send_signal(signal.SIGINT)
    assert demo.returncode == 0
    with pytest.raises(murena.DatabaseError, match="Cannot connect"):
        murena.connect(url).list()


def test_mine_says_when_nothing_helped(db, run):
    db.sql("create table coin as select i as id, random() as toss from generate_series(1, 50) i")
    assert "No feature helped" in run("mine", "--target", "coin.toss", "--key", "coin.id").stdout
