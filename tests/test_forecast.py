"""The code blocks of docs/forecast.md, run as a reader would."""

import re
import shlex
import statistics
from pathlib import Path

from click.testing import CliRunner

from murena.cli import main

PAGE = Path(__file__).parent.parent / "docs" / "forecast.md"


def test_the_page_forecasts_from_earlier_orders_only(db):
    for language, code in re.findall(r"```(\w+)\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL):
        if language == "sql":
            query, rows = code, db.sql(code)
        else:
            _, *arguments = shlex.split(code.replace("\\\n", ""))
            result = CliRunner().invoke(main, arguments, env={"MURENA_DB": db.url})
            assert result.exit_code == 0, result.output

    assert len(rows) == db.one("select count(*) from customer")
    expected = [30 * 0.02 * (1 + customer % 12) * 50 for customer, *_ in rows]
    error = statistics.fmean((row[1] - truth) ** 2 for row, truth in zip(rows, expected, strict=True)) ** 0.5
    assert error < 0.5 * statistics.pstdev(expected)

    db.sql("insert into orders (customer_id, placed, amount) select id, current_date, 999 from customer")
    assert sorted(db.sql(query)) == sorted(rows)
