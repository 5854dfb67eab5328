"""A prompt's ids are those of the family's own processor, on a first turn and on later ones."""

import io
import json
import shutil
from types import SimpleNamespace

import pytest
from mistral_common.protocol.instruct.chunk import ImageChunk
from mistral_common.protocol.instruct.request import ChatCompletionRequest
from mistral_common.tokens.tokenizers.mistral import MistralTokenizer
from PIL import Image
from transformers import AutoProcessor

from tests.kit.in_process import serving
from tests.kit.pictures import chat_part, plain, text_part
from tests.kit.seeing_standins import FAMILIES, SEEING
from tests.kit.server import running
from tests.kit.standins import vendor_templates
from tests.models.prompt.vocabularies import MISTRAL_FILES
from tests.server.dialects.kit import CHAT_GREP, post
from toolwire.models.checkpoint.files import load_checkpoint
from toolwire.models.detection.detect import detect
from toolwire.models.encoding.index import PrefixIndex
from toolwire.models.ids import packed
from toolwire.models.options import ModelOptions
from toolwire.models.prompt.images.decoding import decode
from toolwire.models.prompt.images.expansion import Expansion
from toolwire.models.prompt.images.sources import inline_bytes
from toolwire.models.rendering import Prompts
from toolwire.models.request.trace import Trace
from toolwire.server.dialects.chat.request import ChatRequest

WIDE, TALL, TINY = plain("red", (200, 60)), plain("blue", (70, 150)), plain("green", (3, 1))
TURNS = [
    ("system", ["Be brief."]),
    ("user", [WIDE, "What is this?"]),
    ("assistant", ["A flag."]),
    ("user", ["Compare\n", TALL, "\nwith", TINY, WIDE]),
]


def as_chat(turns):
    def part(one):
        return text_part(one) if isinstance(one, str) else chat_part(one)

    return [{"role": role, "content": list(map(part, parts))} for role, parts in turns]


def ours(server, turns, **body):
    return post(server, "/tokenize", {"messages": as_chat(turns), **body})["tokens"]


def theirs(processor, turns, **options):
    def part(one):
        return text_part(one) if isinstance(one, str) else {"type": "image"}

    messages = [{"role": role, "content": list(map(part, parts))} for role, parts in turns]
    text = processor.apply_chat_template(messages, add_generation_prompt=True, **options)
    files = [one for _, parts in turns for one in parts if isinstance(one, bytes)]
    images = [[Image.open(io.BytesIO(file)) for file in files]]
    options = {"add_special_tokens": False, "input_data_format": "channels_first"}
    return list(processor(text=[text], images=images, **options)["input_ids"][0])


@pytest.mark.parametrize("family", ["smolvlm", *FAMILIES])
def test_the_ids_are_the_processors(seeing_stand_in, family):
    folder = seeing_stand_in(family)
    processor = AutoProcessor.from_pretrained(folder)
    with serving(folder, max_length=8192) as server:
        for turns in TURNS[:2], TURNS, [TURNS[0], ("user", [TALL, "What is this?"]), *TURNS[2:]]:
            assert ours(server, turns) == theirs(processor, turns)
            # Only a prompt that is served is kept for the next turn to go on from.
            assert server.chat(messages=as_chat(turns), max_tokens=1).status == 200


def test_mistrals_own_tokenizer_file_places_images_as_mistral_common_does(tmp_path):
    tekken = json.loads((MISTRAL_FILES / "tekken_240911.json").read_bytes())
    tekken["vocab"] = tekken["vocab"][:3000]
    tekken["config"] |= {"default_vocab_size": 4000, "num_vocab_tokens": 3000}
    (tmp_path / "tekken.json").write_text(json.dumps(tekken))
    own, checkpoint = (
        MistralTokenizer.from_file(tmp_path / "tekken.json"),
        load_checkpoint(str(tmp_path)),
    )

    def expand(picture):
        image = ImageChunk(image=decode(inline_bytes(picture.source)))
        ids = own.instruct_tokenizer.image_encoder(image).tokens
        return Expansion(packed(ids), 0, bytes(len(ids)))

    detection, index = detect(checkpoint, {}, None), PrefixIndex(0, 0)
    prompts = Prompts(checkpoint, detection, ModelOptions(), index, SimpleNamespace(expand=expand))
    prompts.learn_sight(9, "")
    for turns in TURNS[1:2], [("user", ["What is this?", WIDE])], TURNS[1:]:
        messages = as_chat(turns)
        request = ChatRequest(messages=messages).request()
        expected = own.encode_chat_completion(ChatCompletionRequest.from_openai(messages)).tokens
        assert prompts.chat(request, 8192, None, Trace()).ids.tolist() == expected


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


@pytest.mark.smolvlm
@pytest.mark.parametrize("family", ["smolvlm", *SEEING])
def test_the_ids_are_the_processors_on_vllm_too(seeing_stand_in, family):
    """vLLM wraps each family's processor in code of its own."""
    folder = seeing_stand_in(family)
    with running(folder) as server:
        turns = [*TURNS[:3], ("user", [part for part in TURNS[3][1] if part is not TINY])]
        assert ours(server, turns) == theirs(AutoProcessor.from_pretrained(folder), turns)
        assert server.chat(messages=as_chat(turns)).content == "No script."
