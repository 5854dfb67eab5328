"""The encoding of a text file, for the agent's tools and for the server alike."""

import re

import chardet

SURE = 0.2  # Less sure than this, chardet takes a few Western accents for Thai or Czech.


def encoding_of(data: bytes) -> str | None:
    """The name of a codec, or None for what is not text."""
    valid = data.decode(errors="ignore")
    size = len(valid.encode())
    # chardet calls a coloured log binary, and one stray byte among many accents a code page.
    if b"\0" not in data and 4 * (len(data) - size) <= size - len(valid):
        return "utf-8-sig" if valid.startswith("\ufeff") else "utf-8"
    era = chardet.EncodingEra.MODERN_WEB
    guess = chardet.detect(data, encoding_era=era, max_bytes=len(data), compat_names=False)
    if guess["encoding"] and (guess["confidence"] < SURE or guess["encoding"] == "cp1252"):
        # Windows-1252 only where the text shows it, so that no euro sign gets into Latin-1.
        return "cp1252" if re.search(rb"[\x80-\x9f]", data) else "latin-1"
    return "utf-8" if guess["encoding"] == "ascii" else guess["encoding"]
