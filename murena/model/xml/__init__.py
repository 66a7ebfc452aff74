"""Models as XML. docs/model-format.md describes the format, and schemas/model-1.xsd defines it."""

from murena.model.xml.reading import from_xml, name_in
from murena.model.xml.writing import to_xml

__all__ = ["from_xml", "name_in", "to_xml"]
