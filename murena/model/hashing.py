"""For deeply nested frozen values that are hashed over and over."""

from typing import TypeVar

T = TypeVar("T")


def hashed_once(cls: type[T]) -> type[T]:
    """Put it above @dataclass(frozen=True)."""
    compute = cls.__hash__

    def remembered(self: T) -> int:
        try:
            known: int = self.__dict__["_hash"]
        except KeyError:
            known = self.__dict__["_hash"] = compute(self)
        return known

    def without_hash(self: T) -> dict[str, object]:
        """Strings hash differently in another process."""
        return {name: value for name, value in self.__dict__.items() if name != "_hash"}

    cls.__hash__, cls.__getstate__ = remembered, without_hash  # type: ignore[method-assign,assignment]
    return cls
