"""Image files for tests and benchmarks, and the parts in which each dialect sends them."""

import base64
import io
import random

from PIL import Image, ImageDraw

SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
UNSPLIT = "--mm-processor-kwargs", '{"do_image_splitting": false}'
"""SmolVLM then takes 67 tokens for an image, and not about a thousand."""


def saved(image, format="PNG", **options):
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def plain(colour="red", size=(112, 84)):
    return saved(Image.new("RGB", size, colour))


def screenshot(colour="white", seed=0, size=(1280, 720)):
    """A browser's window on a page of this colour, with some text and a photo."""
    image, chance = Image.new("RGB", size, colour), random.Random(seed)
    draw, (width, height) = ImageDraw.Draw(image), size
    draw.rectangle([0, 0, width, 40], "lightgray")
    draw.text((80, 12), f"localhost/orders/{seed}", "black", font_size=16)
    for top in range(60, height // 3, 24):
        words = ("".join(chance.choices("etaoinshrdlu", k=chance.randint(2, 9))) for _ in range(14))
        draw.text((40, top), " ".join(words), "black", font_size=16)
    photo = Image.frombytes("RGB", (32, 24), chance.randbytes(32 * 24 * 3))
    image.paste(photo.resize((width // 6, height // 4)), (width * 4 // 5, 60))
    return saved(image)


def encoded(file):
    return base64.b64encode(file).decode()


def data_url(file):
    return file if isinstance(file, str) else f"data:image/png;base64,{encoded(file)}"


def chat_part(file):
    """Each of these takes a file's bytes, or a URL."""
    return {"type": "image_url", "image_url": {"url": data_url(file)}}


def responses_part(file):
    return {"type": "input_image", "image_url": data_url(file), "detail": "auto"}


def messages_part(file):
    if isinstance(file, str):
        return {"type": "image", "source": {"type": "url", "url": file}}
    source = {"type": "base64", "media_type": "image/png", "data": encoded(file)}
    return {"type": "image", "source": source}


def text_part(text):
    return {"type": "text", "text": text}
