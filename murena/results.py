"""What the commands return."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from murena.errors import MurenaError
from murena.model.model import Model
from murena.store.versions import Version

if TYPE_CHECKING:
    import pandas

__all__ = [
    "Comparison",
    "Difference",
    "Drift",
    "Evaluation",
    "Explanation",
    "KeptRelation",
    "Level",
    "NamedModel",
    "Related",
    "Rows",
    "Saved",
    "Share",
    "Version",
]


@dataclass(frozen=True)
class KeptRelation:
    name: str
    kind: str
    size: int
    """In bytes."""


@dataclass(frozen=True)
class NamedModel:
    """A model, and what the command that returned it has to say."""

    name: str
    version: int | None
    """None if it is not stored."""
    model: Model = field(repr=False)
    changed: bool = False
    """Whether the command made this the version that is served."""
    seconds: float = 0.0
    kept: tuple[KeptRelation, ...] = ()
    missing_indexes: tuple[str, ...] = ()
    """CREATE INDEX statements that would let one row be scored without a scan."""
    notes: tuple[str, ...] = ()
    differences: tuple[str, ...] = ()
    """What an update changed in the model."""

    @property
    def rows(self) -> int:
        return self.model.rows

    @property
    def trees(self) -> int:
        return len(self.model.trees)

    @property
    def leaves(self) -> int:
        return self.model.leaves

    @property
    def terms(self) -> int:
        return self.model.terms

    @property
    def validation(self) -> dict[str, float]:
        return self.model.validation.scores

    def __str__(self) -> str:
        from murena.report import text

        return text.tree(self.model, False)

    def _repr_html_(self) -> str:
        from murena.report import html

        return html.fragment(self.model, self.name)


@dataclass(frozen=True)
class Rows:
    columns: list[str]
    rows: list[tuple[Any, ...]] = field(repr=False)

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return iter(self.rows)

    def to_pandas(self) -> "pandas.DataFrame":
        try:
            import pandas
        except ImportError:
            raise MurenaError("Data frames need pandas. Install it with: pip install 'murena[pandas]'") from None
        return pandas.DataFrame.from_records(self.rows, columns=self.columns)


@dataclass(frozen=True)
class Drift:
    feature: str
    psi: float
    """The population stability index against the training rows, less what chance alone would give."""


@dataclass(frozen=True)
class Level:
    """Of the rows whose true label is at least this deep in the hierarchy."""

    level: int
    rows: int
    specificity: float
    """The share that got an answer this deep."""
    accuracy: float | None
    """The share of those answers that are right at this level."""


@dataclass(frozen=True)
class Evaluation:
    name: str
    version: int
    rows: int
    """With a known target."""
    scores: dict[str, float]
    confusion: dict[str, dict[str, int]]
    """Rows by true label, then by predicted label."""
    levels: list[Level]
    drift: list[Drift]
    """Largest first. Rows without a target count too."""
    folds: int | None = None


@dataclass(frozen=True)
class Comparison:
    first: str
    second: str
    rows: int
    loss: str
    first_loss: float
    second_loss: float
    first_wins: int
    second_wins: int
    p_value: float
    """Of Wilcoxon's signed-rank test, two-sided."""
    better: str | None
    """The model that the test favours at the 5% level."""


@dataclass(frozen=True)
class Share:
    term: str
    share: float
    value: float | str | None = None
    shown: str = ""
    """The value for people: a date as a date, and NULL as null."""


@dataclass(frozen=True)
class Related:
    """The rows behind an aggregate, as text. `rows` may hold fewer than `count`."""

    selection: str
    features: list[str]
    count: int
    columns: list[str]
    rows: list[tuple[str | None, ...]]


@dataclass(frozen=True)
class Explanation:
    name: str
    key: dict[str, str]
    prediction: float | str
    actual: float | str | None
    path: list[str]
    explained: str
    """What the base and the shares add up to."""
    base: float
    shares: list[Share]
    related: list[Related]
    leaf: int | None = None
    lower: float | None = None
    upper: float | None = None
    probability: float | None = None


@dataclass(frozen=True)
class Difference:
    name: str
    old: int
    new: int
    differences: list[str]


@dataclass(frozen=True)
class Saved:
    table: str
    version: int
    rows: int
    written: int
    """The rows that were new or had changed."""
    deleted: int
