"""How texts and numbers are spelled in the file, so that every character and every bit comes back."""

import re

from murena.errors import ModelFileError
from murena.model.wording import printable

FORMAT = 1

# XML 1.0 cannot hold most control characters, not even as references.
_UNWRITABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]|\\(?=u[0-9a-f]{4})")
_ESCAPE = re.compile(r"\\u([0-9a-f]{4})")
_UNSTORABLE = re.compile(r"[\x00\ud800-\udfff]")
_XSD_WORDS = {"True": "true", "False": "false", "nan": "NaN", "inf": "INF", "-inf": "-INF"}


def broken(cause: str) -> ModelFileError:
    cause = printable(cause.rstrip("."))
    if len(cause) > 400:
        cause = f"{cause[:250]} ... {cause[-150:]}"
    return ModelFileError(f"The model's XML is not valid: {cause}. Export the model again, or mine it anew.")


def escaped(text: str) -> str:
    return _UNWRITABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def unescaped(text: str) -> str:
    text = _ESCAPE.sub(lambda match: chr(int(match[1], 16)), text)
    if found := _UNSTORABLE.search(text):
        raise broken(f"a name or a value holds U+{ord(found[0]):04X}, which PostgreSQL cannot store")
    return text


def spelled(value: object) -> str:
    """An attribute's value. The items of a list have blanks between them."""
    if isinstance(value, str):
        return escaped(value)
    if isinstance(value, tuple | list):
        return " ".join(map(spelled, value))
    text = str(value)  # for a float, the shortest digits that give the same bits
    return _XSD_WORDS.get(text, text.removesuffix(".0"))
