"""Token ids as pieces of text, with the control tokens told apart."""

import codecs
from collections.abc import Mapping, Sequence

import numpy

from toolwire.models.request.conversation import Json
from toolwire.models.vocabulary import Vocabulary


def pieces_of(
    ids: Sequence[int], vocabulary: Vocabulary, marks: Mapping[str, int] | None = None
) -> list[Json]:
    """A run of one control token, such as an image's, is one piece with a `count`.

    Each of `marks` becomes a piece without text, after as many tokens as it says.
    """
    tokens, utf8 = numpy.asarray(ids, numpy.int32), codecs.getincrementaldecoder("utf-8")("replace")
    is_control = numpy.isin(tokens, list(vocabulary.control.values()))
    is_edge = (is_control[1:] | is_control[:-1]) & (tokens[1:] != tokens[:-1])
    inside = {name: at for name, at in (marks or {}).items() if 0 < at < len(ids)}
    ends = sorted({*(numpy.flatnonzero(is_edge) + 1).tolist(), *inside.values(), len(ids)} - {0})
    pieces: list[Json] = []
    for start, end in zip([0, *ends], ends, strict=False):
        if is_control[start]:
            count = {"count": end - start} if end - start > 1 else {}
            pieces.append({"text": vocabulary.decode([ids[start]]), "control": True, **count})
        else:
            spelt = b"".join(map(vocabulary.token_bytes.__getitem__, ids[start:end]))
            pieces.append({"text": utf8.decode(spelt, end == len(ids) or bool(is_control[end]))})
        pieces += ({"text": "", "mark": name} for name, at in inside.items() if at == end)
    return pieces


def spelled(pieces: Sequence[Json]) -> str:
    return "".join(piece["text"] * piece.get("count", 1) for piece in pieces)
