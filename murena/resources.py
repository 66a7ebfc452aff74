"""The SQL and XSD files that ship with murena."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
# A wheel holds sql/ and schemas/ inside the package; a checkout has them beside it.
_ROOT = _PACKAGE if (_PACKAGE / "sql").is_dir() else _PACKAGE.parent
SQL = _ROOT / "sql"
SCHEMAS = _ROOT / "schemas"
