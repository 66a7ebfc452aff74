"""The README and the tutorial, run as a reader would; and what the docs say of links, options and layers."""

import ast
import re
import shlex
import subprocess
import tomllib
from pathlib import Path

import pytest
from click.testing import CliRunner

from murena.cli import main

ROOT = Path(__file__).parent.parent
README, DOCS, PACKAGE = ROOT / "README.md", ROOT / "docs", ROOT / "murena"
PAGES = [README, *sorted(DOCS.glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def read(path):
    return path.read_text(encoding="utf-8")


def planned(*arguments):
    """What make would run on a fresh checkout."""
    command = ["make", "--dry-run", "--always-make", "--directory", ROOT, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def shell(line):
    """Runs murena's commands. Those that install are only matched against the Makefile."""
    match shlex.split(line, comments=True):
        case ["murena", *arguments, ">", file]:
            return Path(file).write_text(shell(shlex.join(["murena", *arguments])), encoding="utf-8")
        case ["murena", *arguments]:
            result = CliRunner().invoke(main, arguments, catch_exceptions=False)
            assert result.exit_code == 0, f"{line}\n{result.output}"
            return result.stdout
        case ["make", "demo", *variables]:
            options = [each.removeprefix("ARGS=") for each in variables]
            assert " ".join(["bin/murena demo", *options]) in planned("demo", *variables)
            main.commands["demo"].make_context("demo", options)
        case ["make", "test"]:
            assert "bin/pytest" in planned("test")
        case ["pip", "install", "."]:
            assert re.search(r"pip install .* \.$", planned("demo"), re.MULTILINE)
            assert "murena" in tomllib.loads(read(ROOT / "pyproject.toml"))["project"]["scripts"]
        case [".", script]:
            assert f"{Path(script).with_name('murena')} demo" in planned("demo")
        case _:
            pytest.fail(f"No way to run: {line}")


def follow(page, db):
    """Each command's output, and each query's rows, in order."""
    results = []
    for language, code in BLOCK.findall(read(page)):
        match language:
            case "sh":
                results += [(line, shell(line)) for line in code.splitlines()]
            case "sql":
                results.append((code, db.sql(code)))
                assert results[-1][1] or not code.startswith("select"), code
            case "python":
                exec(code, {})
            case _:
                assert language == "text", f"No way to run: {code}"
    return results


def result_of(start, results):
    return next(result for typed, result in results if typed.startswith(start))


def test_the_readme_and_the_tutorial_run(db, tmp_path, monkeypatch):
    db.sql(read(ROOT / "sql" / "shop.sql"))
    monkeypatch.setenv("MURENA_DB", db.url)
    monkeypatch.chdir(tmp_path)

    tree = result_of("murena mine", follow(README, db))
    for planted in ("Income", "sum(Detail.Price * Detail.Quantity) via Order", "'business'", "Order.Status = 'late'"):
        assert planted in tree and planted in dict(BLOCK.findall(read(README)))["text"]

    results = follow(DOCS / "tutorial.md", db)
    assert 140 < float(re.search(r"RMSE +([\d.]+)", result_of("murena mine", results))[1]) < 165
    assert len(result_of('select "CustomerId", prediction', results)) == 40
    assert "Income" in result_of("murena evaluate", results)
    assert "credit@2 is better" in result_of("murena compare", results)
    assert "cannot score without Customer.Income" in result_of("murena list", results)
    assert "YearlyIncome" in result_of("murena remine", results)
    assert "Restore that to roll back" in result_of("murena versions", results)
    assert "<html" in read(tmp_path / "credit.html") and "<model" in read(tmp_path / "credit.xml")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", read(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    return re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", read(page)))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in links(page):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_readme_lists_every_page():
    assert {ROOT / file for file, _ in links(README)} >= set(PAGES[1:])


def test_the_reference_names_every_command_and_option():
    words = set(re.findall(r"[\w-]+", read(DOCS / "commands.md")))
    for name, command in main.commands.items():
        assert name in words
        for parameter in command.params:
            if parameter.param_type_name == "option":
                assert words & {*parameter.opts, *parameter.secondary_opts}, parameter.opts


def imported_parts(file):
    """The parts of murena that a file imports, also inside functions."""
    for node in ast.walk(ast.parse(read(file))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), f"{file} has a relative import"
            start = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from (found[1] for each in node.names if (found := re.match(r"murena\.(\w+)", start + each.name)))


def test_imports_point_one_way():
    rows = re.findall(r"^\| `(\w+)` \|.*\|(.*)\|$", read(DOCS / "architecture.md").split("\n## ")[1], re.MULTILINE)
    stated = {layer: set(re.findall(r"\w+", imports)) for layer, imports in rows}
    for place, (layer, imports) in enumerate(stated.items()):
        assert imports <= set(list(stated)[place + 1 :]), f"{layer} imports from above"

    found = {}
    for file in PACKAGE.rglob("*.py"):
        layer = Path(file.relative_to(PACKAGE).parts[0]).stem
        found.setdefault(layer, set()).update(set(imported_parts(file)) - {layer, "errors", "resources"})
    entries = {"__init__": {"api"}, "__main__": {"cli"}}
    assert found == stated | entries | {"errors": set(), "resources": set()}
