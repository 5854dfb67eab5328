"""Files as users have them give the picture that a person sees."""

import base64
from urllib.parse import quote_from_bytes

import numpy
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.kit.pictures import plain, saved
from toolwire.models.prompt.images.decoding import check_header, decode
from toolwire.models.prompt.images.sources import inline_bytes
from toolwire.models.request.errors import RequestError

RED, WHITE, GREY = (255, 0, 0), (255, 255, 255), (128, 128, 128)


def flag(mode="RGB", right="white"):
    """Red on the left."""
    image = Image.new(mode, (64, 32), right)
    image.paste("red", (0, 0, 32, 32))
    return image


def turned(format):
    exif = Image.Exif()
    exif[0x0112] = 6
    return saved(flag().rotate(90, expand=True), format, exif=exif)


def with_palette(format):
    image = Image.new("P", (64, 32), 0)
    image.putpalette([0, 0, 0, *RED])
    image.paste(1, (0, 0, 32, 32))
    return saved(image, format, transparency=0)


CLEAR, LATER = (0, 0, 0, 0), {"save_all": True, "append_images": [flag(right="blue")]}
FILES = {
    **{format: saved(flag(), format) for format in ("PNG", "JPEG", "WEBP", "GIF")},
    **{f"alpha {format}": saved(flag("RGBA", CLEAR), format) for format in ("PNG", "WEBP")},
    **{f"palette {format}": with_palette(format) for format in ("PNG", "GIF")},
    **{f"turned {format}": turned(format) for format in ("JPEG", "PNG", "WEBP")},
    **{f"frames {f}": saved(flag(), f, **LATER) for f in ("GIF", "WEBP", "PNG", "MPO")},
    "keyed": saved(flag(right="blue"), transparency=(0, 0, 255)),
    "CMYK": saved(flag().convert("CMYK"), "JPEG"),
    "progressive": saved(flag(), "JPEG", progressive=True),
    "damaged EXIF": saved(flag(), "WEBP", exif=b"Exif\0\0nonsense"),
    "trailing bytes": saved(flag(), "JPEG") + b"\r\n",
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_is_seen_upright_in_its_colours_and_on_white(name):
    check_header(FILES[name], 64 * 32)
    image = decode(FILES[name])
    assert (image.mode, image.size) == ("RGB", (64, 32))
    assert numpy.allclose([image.getpixel((x, 16)) for x in (8, 56)], [RED, WHITE], atol=8)


@pytest.mark.parametrize(("mode", "value"), [("L", 128), ("LA", (0, 127)), ("I;16", 128 << 8)])
def test_grey_stays_grey(mode, value):
    assert decode(saved(Image.new(mode, (4, 4), value))).getpixel((0, 0)) == GREY


@pytest.mark.parametrize("file", [b"", b"<svg/>", saved(flag(), "BMP"), saved(flag(), "TIFF")])
def test_other_formats_are_refused(file):
    with pytest.raises(RequestError, match="not a PNG, JPEG, WebP or GIF"):
        check_header(file, 10_000)


@given(st.sampled_from(list(FILES.values())), st.data())
def test_a_damaged_file_is_read_or_refused(file, data):
    at = data.draw(st.integers(0, len(file)))
    file = file[:at] + data.draw(st.binary(max_size=4)) + file[at + data.draw(st.integers(0, 99)) :]
    try:
        check_header(file, 100_000)
        assert decode(file).mode == "RGB"
    except RequestError as error:
        assert error.message.startswith("it")


FILE = plain() + b"\xfb\xff\xfe\xfb\xff\xfe\xfb"


@pytest.mark.parametrize(
    "url",
    [
        b"data:image/jpeg;base64," + base64.b64encode(FILE),
        b"DATA:application/octet-stream;name=a.png;BASE64," + base64.b64encode(FILE).rstrip(b"="),
        b"data:;base64," + base64.encodebytes(FILE).replace(b"\n", b"\r\n"),
        b"data:;base64," + base64.urlsafe_b64encode(FILE),
        b"data:;base64," + quote_from_bytes(base64.b64encode(FILE)).encode(),
        b"data:image/png," + quote_from_bytes(FILE).encode(),
    ],
    ids=range(6),
)
def test_data_urls_as_encoders_write_them(url):
    assert inline_bytes(url.decode()) == FILE
