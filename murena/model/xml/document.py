"""Untrusted bytes as an element tree that fits the XSD."""

from lxml import etree
from lxml.etree import _Element as Element

from murena.errors import ModelFileError
from murena.model.xml.spelling import FORMAT, broken
from murena.resources import SCHEMAS

MAX_BYTES = 128 * 2**20
MAX_TAGS = 2_000_000


def parse(data: bytes | str) -> Element:
    encoding = None
    if isinstance(data, str):
        data, encoding = data.encode("utf-8", "surrogatepass"), "utf-8"  # the parser refuses the surrogates
    if len(data) > MAX_BYTES or data.count(b"<") > MAX_TAGS:
        raise ModelFileError(
            f"The model's XML is too large: the limits are {MAX_BYTES >> 20} MB and {MAX_TAGS:,} tags. "
            "Mine it with fewer --trees or --max-leaves."
        )
    parser = etree.XMLParser(
        encoding=encoding, resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True
    )
    try:
        root = etree.fromstring(data, parser)
    except etree.XMLSyntaxError as error:
        raise broken(error.msg) from None
    if root.getroottree().docinfo.internalDTD is not None:
        raise broken("it has a DOCTYPE, and murena reads no DTD or entity")
    version = root.get("format", "")
    if root.tag == "model" and version.isdecimal() and len(version) < 10 and int(version) > FORMAT:
        raise ModelFileError(
            f"The model's XML has format {version}, and this murena reads formats up to {FORMAT}. Upgrade murena."
        )
    # Not cached: a schema object keeps its errors, so threads cannot share one.
    schema = etree.XMLSchema(etree.fromstring((SCHEMAS / f"model-{FORMAT}.xsd").read_bytes()))
    try:
        schema.assertValid(root)
    except etree.DocumentInvalid as error:
        raise broken(str(error)) from None
    return root
