"""What a file holds. This runs in a process of its own, since PDFium reads untrusted bytes."""

import io
from typing import TYPE_CHECKING, NamedTuple

from toolwire.parsers.text_encoding import encoding_of

if TYPE_CHECKING:
    from pypdfium2 import PdfDocument, PdfPage

MAX_PAGES, MAX_SCANS, MAX_CHARACTERS = 2000, 100, 10_000_000
_SCAN_PIXELS = 1568
"""On the longer side: small print is legible, and processors shrink what is larger."""
_STAMP_CHARACTERS = 200
"""A scanner may add its name, a date or a page number as text."""
_IMAGE_MARKS = b"\x89PNG", b"\xff\xd8\xff", b"GIF87a", b"GIF89a"


class Page(NamedTuple):
    text: str
    is_scan: bool = False
    picture: bytes | None = None
    """Of a scan, if that was asked for."""
    has_figures: bool = False


class _UnreadableError(Exception):
    pass


def is_picture(data: bytes) -> bool:
    return data.startswith(_IMAGE_MARKS) or (data[:4], data[8:12]) == (b"RIFF", b"WEBP")


def contents(data: bytes, name: str, draws: bool) -> list[Page] | str:
    """Its pages, of which a text file has one, or why it cannot be read."""
    # The stated media type is often wrong. A PDF may have other bytes before its header.
    start = data[:1024].lstrip(b"\xef\xbb\xbf \t\r\n")
    try:
        if start.startswith(b"%PDF-") or name.lower().endswith(".pdf"):
            return _pdf(data, draws)
        if not (encoding := encoding_of(data)):
            raise _UnreadableError("it is neither a PDF nor text")
        text = io.TextIOWrapper(io.BytesIO(data), encoding, "replace").read()
        _check_length(len(text))
    except _UnreadableError as error:
        return str(error)
    return [Page(text)]


def _check_length(characters: int) -> None:
    if characters > MAX_CHARACTERS:
        raise _UnreadableError(f"it has more than {MAX_CHARACTERS:,} characters")


def _pdf(data: bytes, draws: bool) -> list[Page]:
    import pypdfium2

    pages, characters, scans = [], 0, 0
    try:
        document = pypdfium2.PdfDocument(data)
        if len(document) > MAX_PAGES:
            raise _UnreadableError(f"it has more than {MAX_PAGES:,} pages")
        document.init_forms()
        for index in range(len(document)):
            pages.append(page := _page(document, index, draws))
            _check_length(characters := characters + len(page.text))
            if (scans := scans + bool(page.picture)) > MAX_SCANS:
                raise _UnreadableError(f"it has more than {MAX_SCANS} scanned pages")
    except pypdfium2.PdfiumError as error:
        is_locked = error.err_code == pypdfium2.raw.FPDF_ERR_PASSWORD
        cause = "it needs a password" if is_locked else "it is no PDF, or a damaged one"
        raise _UnreadableError(cause) from None
    return pages


def _page(document: "PdfDocument", index: int, draws: bool) -> Page:
    from pypdfium2 import raw

    page = document[index]
    # What was typed into a form is no part of the page's text, until it is flattened.
    if raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY) == raw.FLATTEN_SUCCESS:
        page.close()
        page = document[index]
    text = page.get_textpage().get_text_range(errors="replace").replace("\r\n", "\n").strip()
    text = text.replace("\ufffe", "-\n")  # PDFium's mark for a hyphen at a line's end.
    width, height = page.get_size()
    bounds = [image.get_bounds() for image in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE])]
    covered = sum((right - left) * (top - bottom) for left, bottom, right, top in bounds)
    is_scan = len(text) < _STAMP_CHARACTERS and covered > width * height / 2
    is_scan |= not text and raw.FPDFPage_CountObjects(page) > 0
    picture = _drawn(page, max(width, height, 1)) if is_scan and draws else None
    page.close()
    return Page(text, is_scan, picture, bool(bounds) and not is_scan)


def _drawn(page: "PdfPage", longer_side: float) -> bytes:
    file = io.BytesIO()
    page.render(scale=_SCAN_PIXELS / longer_side).to_pil().save(file, "JPEG", quality=85)
    return file.getvalue()
