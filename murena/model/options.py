"""The options of a run, as the user gave them. A stored model keeps them, so that it can be mined again."""

from dataclasses import dataclass, fields

from murena.errors import InputError

CHOICES = {
    "loss": ("squared", "absolute"),
    "search": ("sample", "boat", "sql"),
    "task": ("regression", "classification"),
    "graft": ("none", "x", "plus", "plusplus", "atbop"),
}
LIMITS = {
    "trees": (1, 2000),
    "max_leaves": (1, 1024),
    "sample": (20, 10_000_000),
    "depth": (0, 6),
    "seed": (0, 2**31 - 1),
    "time_limit": (0, 1e9),
}


@dataclass(frozen=True)
class Options:
    target: str
    where: str | None = None
    exclude: tuple[str, ...] = ()
    only: tuple[str, ...] = ()
    filter: tuple[str, ...] = ()
    link: tuple[str, ...] = ()
    key: tuple[str, ...] = ()
    category: tuple[str, ...] = ()
    number: tuple[str, ...] = ()
    as_of: str | None = None
    time: tuple[str, ...] = ()
    label_delay: str | None = None
    trees: int = 1
    loss: str = "squared"
    max_leaves: int | None = None
    search: str = "sample"
    sample: int = 50_000
    task: str | None = None
    graft: str | None = None
    hierarchy: str | None = None
    depth: int = 4
    conditions: bool = True
    time_limit: float | None = None
    seed: int = 1

    def __post_init__(self) -> None:
        for name in REPEATABLE:
            given = getattr(self, name)
            object.__setattr__(self, name, (given,) if isinstance(given, str) else tuple(given))
        for name, choices in CHOICES.items():
            if (given := getattr(self, name)) is not None:
                object.__setattr__(self, name, str(given).strip().lower())
                if getattr(self, name) not in choices:
                    raise InputError(f"{flag(name)} is one of {', '.join(choices)}, not {given!r}.")
        for name, (low, high) in LIMITS.items():
            given = getattr(self, name)
            kinds = (int, float) if name == "time_limit" else (int,)
            if given is not None and not (isinstance(given, kinds) and low <= given <= high):
                raise InputError(f"{flag(name)} is a number from {low} to {high:,.0f}, not {given!r}.")
        if self.search != "sample" and (self.trees > 1 or self.loss != "squared"):
            raise InputError(
                f"--search {self.search} grows one tree with squared loss. "
                "Use --search sample with --trees or --loss absolute."
            )
        if self.trees > 1 and self.graft not in (None, "none"):
            raise InputError("Grafting works on one tree. Leave out --graft or --trees.")


REPEATABLE = tuple(option.name for option in fields(Options) if option.default == ())


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")
