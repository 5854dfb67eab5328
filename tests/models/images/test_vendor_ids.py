"""A prompt's ids are those of the family's own processor, on a first turn and on later ones."""

import io
import json
import shutil

import pytest
from PIL import Image
from transformers import AutoProcessor

from tests.kit.in_process import serving
from tests.kit.pictures import chat_part, plain, text_part
from tests.kit.seeing_standins import SEEING
from tests.kit.standins import vendor_templates
from tests.server.dialects.kit import CHAT_GREP, post

WIDE, TALL, TINY = plain("red", (200, 60)), plain("blue", (70, 150)), plain("green", (3, 1))
TURNS = [
    ("system", ["Be brief."]),
    ("user", [WIDE, "What is this?"]),
    ("assistant", ["A flag."]),
    ("user", ["Compare\n", TALL, "\nwith", TINY, WIDE]),
]


def ours(server, turns, **body):
    def part(one):
        return text_part(one) if isinstance(one, str) else chat_part(one)

    messages = [{"role": role, "content": list(map(part, parts))} for role, parts in turns]
    return post(server, "/tokenize", {"messages": messages, **body})["tokens"]


def theirs(processor, turns, **options):
    def part(one):
        return text_part(one) if isinstance(one, str) else {"type": "image"}

    messages = [{"role": role, "content": list(map(part, parts))} for role, parts in turns]
    text = processor.apply_chat_template(messages, add_generation_prompt=True, **options)
    files = [one for _, parts in turns for one in parts if isinstance(one, bytes)]
    images = [[Image.open(io.BytesIO(file)) for file in files]]
    options = {"add_special_tokens": False, "input_data_format": "channels_first"}
    return list(processor(text=[text], images=images, **options)["input_ids"][0])


@pytest.mark.parametrize("family", ["smolvlm", *SEEING])
def test_the_ids_are_the_processors(seeing_stand_in, family):
    folder = seeing_stand_in(family)
    processor = AutoProcessor.from_pretrained(folder)
    with serving(folder, max_length=8192) as server:
        for turns in TURNS[:2], TURNS, [TURNS[0], ("user", [TALL, "What is this?"]), *TURNS[2:]]:
            assert ours(server, turns) == theirs(processor, turns)
            messages = [{"role": "user", "content": [chat_part(WIDE), text_part("What is this?")]}]
            # Only a prompt that is served is kept for the next turn to go on from.
            server.chat(
                messages=[{"role": "system", "content": "Be brief."}, *messages], max_tokens=1
            )


def test_the_processors_template_shows_images_where_the_tokenizers_cannot(
    seeing_stand_in, tmp_path
):
    shutil.copytree(seeing_stand_in("qwen"), tmp_path, dirs_exist_ok=True)
    with_images = (tmp_path / "chat_template.jinja").read_text()
    (tmp_path / "chat_template.jinja").unlink()
    (tmp_path / "chat_template.json").write_text(json.dumps({"chat_template": with_images}))
    config = json.loads((tmp_path / "tokenizer_config.json").read_text())
    config["chat_template"] = vendor_templates()["qwen2_5"]
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    processor = AutoProcessor.from_pretrained(seeing_stand_in("qwen"))
    with serving(tmp_path, max_length=8192) as server:
        expected = theirs(processor, TURNS, tools=[CHAT_GREP])
        assert ours(server, TURNS, tools=[CHAT_GREP]) == expected
