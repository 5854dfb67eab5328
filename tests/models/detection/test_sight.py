"""Vendors' templates show every image, wherever it stands."""

import pytest

from tests.models.prompt.helpers import LAMP, TEMPLATES, with_template
from toolwire.models.detection.sight import builder_for_images
from toolwire.models.prompt.images.placeholders import marked_places
from toolwire.models.request.conversation import Conversation, Image, Message, PastCall
from toolwire.models.request.trace import Trace

A, B, C = (Image(b"", digest=digit * 64) for digit in "abc")


def builder_of(template):
    model = with_template(TEMPLATES[template])
    return builder_for_images(model.checkpoint, model.detection, {}, model.builder)


@pytest.mark.parametrize(
    ("template", "takes_them_in_results"),
    [("gemma4", False), ("gemma4_v10", True), ("glm5_3_flash", True), ("inkling", False)],
)
def test_each_image_is_found_again_in_the_prompt(template, takes_them_in_results):
    builder, calls = builder_of(template), [PastCall(LAMP.name, {}, id) for id in "12"]
    messages = [Message.of("user", ["Look.", A]), Message("assistant", calls=calls)]
    messages += [Message.of("tool", ["One", B], "1"), Message.of("tool", [C, "Two"], "2")]
    text = builder.render(Conversation(messages, [LAMP]), Trace()).text
    found = marked_places(builder.escaper.split(text))
    assert list(found.values()) == [image.digest for image in (A, B, C)]
    assert ("[Image 2 follows.]\nTwo" not in text) == takes_them_in_results


@pytest.mark.parametrize("template", ["qwen3", "glm5_2"])
def test_a_template_for_text_has_no_placeholder(template):
    assert builder_of(template) is None
