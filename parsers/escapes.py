"""XML's two ways to escape a tagged value: entities and CDATA."""

import html
import re
import sys

from toolwire.parsers.source import Reading, Source

CDATA_OPEN, CDATA_CLOSE = "<![CDATA[", "]]>"
_NAMED = {"amp": "&", "lt": "<", "gt": ">", "quot": '"', "apos": "'"}
_NUMBERED = re.compile(r"#([0-9]{1,7})|#[xX]([0-9a-fA-F]{1,6})")
_ENTITY_NAME = re.compile(r"[#A-Za-z0-9]*")


def with_entities(text: str, quotes: bool) -> str:
    return html.escape(text, quotes)


def with_cdata(text: str) -> str:
    """The text in CDATA, if it holds a character that needs it."""
    if not re.search(r"[<&\n]", text):
        return text
    return CDATA_OPEN + text.replace(CDATA_CLOSE, f"]]{CDATA_CLOSE}{CDATA_OPEN}>") + CDATA_CLOSE


def read_entity(source: Source) -> Reading[str]:
    """What follows an ampersand, decoded. One that begins no entity stands for itself."""
    start = source.tell()
    character = _character((yield from source.run(_ENTITY_NAME)))
    if character and (yield from source.accept(";")):
        return character
    source.seek(start)
    return "&"


def _character(name: str) -> str | None:
    if not (found := _NUMBERED.fullmatch(name)):
        return _NAMED.get(name)
    code = int(found[1]) if found[1] else int(found[2], 16)
    return chr(code) if code <= sys.maxunicode and not 0xD800 <= code < 0xE000 else None
