"""Call ids: unique for clients, and in the family's own form for templates."""

import re
import secrets

from toolwire.parsers import Format
from toolwire.parsers.writing.writer import short_id

_SHORT = "[A-Za-z0-9]{9}"
_WITH_MODEL_ID = re.compile(f"[a-z]+_[0-9a-f]{{24}}_({_SHORT})")


def new_call_id(model_id: str | None = None, prefix: str = "call") -> str:
    """An id that carries the model's own, so that the turn renders again as it was written."""
    own = f"_{model_id}" if model_id and re.fullmatch(_SHORT, model_id) else ""
    return f"{prefix}_{secrets.token_hex(12)}{own}"


def template_call_id(format: Format, given: str | None, name: str, index: int) -> str:
    """The id under which a conversation's `index`th call, and its result, are rendered."""
    given = given or f"call_{index}"
    if not format.call_id:
        return given
    carried = _WITH_MODEL_ID.fullmatch(given)
    short = carried[1] if carried else short_id(given)
    return format.call_id.format(id=short, name=name, index=index)
