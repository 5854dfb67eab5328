"""PDFs for tests. matplotlib and Pillow write them, so they are not of our own making."""

import io

from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from PIL import Image


def pdf(*pages):
    """A page is a text, or None for one that is all a picture."""
    file = io.BytesIO()
    with PdfPages(file) as document:
        for text in pages:
            figure = Figure((4, 4))
            if text is None:
                figure.figimage([[0, 1] * 200] * 400)
            else:
                figure.text(0.1, 0.5, text)
            document.savefig(figure)
    return file.getvalue()


def scan(*colours):
    file, (first, *rest) = io.BytesIO(), [Image.new("RGB", (60, 80), each) for each in colours]
    first.save(file, "PDF", save_all=True, append_images=rest)
    return file.getvalue()


def _objects(*bodies, trailer=b""):
    """Without a table of offsets, which readers rebuild."""
    listed = b"".join(b"%d 0 obj\n%b\nendobj\n" % pair for pair in enumerate(bodies, 1))
    return b"%%PDF-1.4\n%btrailer\n<</Root 1 0 R%b>>\n%%%%EOF" % (listed, trailer)


_PAGES = b"<</Type/Pages/Kids[3 0 R]/Count 1>>"
FILLED_FORM = _objects(
    b"<</Type/Catalog/Pages 2 0 R/AcroForm<</Fields[4 0 R]/DR<</Font<</F 5 0 R>>>>>>>>",
    _PAGES,
    b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 300 300]/Annots[4 0 R]>>",
    b"<</Subtype/Widget/FT/Tx/T(city)/V(Bergen)/F 4/Rect[9 9 200 40]/DA(/F 12 Tf 0 g)>>",
    b"<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
)
LOCKED = _objects(
    b"<</Type/Catalog/Pages 2 0 R>>",
    _PAGES,
    b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 300 300]>>",
    b"<</Filter/Standard/V 1/R 2/P -4/O(%b)/U(%b)>>" % (b"o" * 32, b"u" * 32),
    trailer=b"/Encrypt 4 0 R/ID[(a)(a)]",
)
