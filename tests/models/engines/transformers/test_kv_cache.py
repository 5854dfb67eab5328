"""A prompt computed image by image, and from a cache, gives the logits of one whole pass."""

import argparse
import io
import shutil

import pytest
import torch
from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor

from tests.kit.pictures import plain
from tests.kit.seeing_standins import FAMILIES, add_weights
from toolwire.models.engines.base import Task
from toolwire.models.engines.transformers.decoding import chunks
from toolwire.models.engines.transformers.kv_cache import CachedModel
from toolwire.models.engines.transformers.processor import HfProcessor
from toolwire.models.ids import packed
from toolwire.models.prompt.images.expansion import Picture, Placed
from toolwire.models.vocabulary import Vocabulary

PLACEHOLDERS = {
    "qwen": "<|vision_start|><|image_pad|><|vision_end|>",
    "gemma": "<start_of_image>",
    "llama": "<|image|>",
    "mistral": "[IMG]",
}
FLAGS = argparse.Namespace(mm_processor_kwargs={}, mm_processor_cache_gb=1)


# transformers itself gives the MiniCPM stand-in's second image other features than it has alone.
@pytest.mark.parametrize("family", [each for each in FAMILIES if each.values != ("minicpm",)])
@torch.inference_mode()
def test_pieces_add_up_to_the_whole(seeing_stand_in, tmp_path, family):
    folder = add_weights(shutil.copytree(seeing_stand_in(family), tmp_path / "model"))
    model = AutoModelForImageTextToText.from_pretrained(folder, dtype="float32")
    theirs, ours = AutoProcessor.from_pretrained(folder), HfProcessor(str(folder), FLAGS)
    cached, vocabulary, mark = (
        CachedModel(model),
        Vocabulary(theirs.tokenizer),
        PLACEHOLDERS[family],
    )
    placeholder = packed(theirs.tokenizer.encode(mark, add_special_tokens=False))

    def check(*colours):
        files = [plain(colour, (112, 112)) for colour in colours]
        text = "".join(f"Step {step}: {mark} Look." for step in range(len(files)))
        images = [[Image.open(io.BytesIO(file)) for file in files]]
        whole = theirs(text=[text], images=images, return_tensors="pt", add_special_tokens=False)
        ids, placed = packed(whole["input_ids"][0].tolist()), []
        for colour, file in zip(colours, files, strict=True):
            picture = Picture(colour, file, placeholder)
            own = ours.images.get(picture).expansion
            own = own.with_text_apart(vocabulary, set(vocabulary.control.values()))
            offset = ids.tobytes().index(own.ids.tobytes(), 4 * placed[-1].end if placed else 0)
            placed.append(Placed(picture, own, offset // 4))
        kept = cached.rewind(ids, None, placed)
        for start, end, one in chunks(Task(ids, None, images=placed), kept):
            if one:
                inputs = ours.images.get(one.picture).tensors
                logits = cached.extend_with_image(ids[start:end].tolist(), one.picture.id, inputs)
            else:
                logits = cached.extend(ids[start:end].tolist())
        expected = model(**whole.to(torch.float32)).logits[0, -1]
        torch.testing.assert_close(logits, expected, atol=1e-4, rtol=1e-4)
        return kept, placed, expected

    check("red")
    kept, [first, _], with_blue = check("red", "blue")
    assert kept > first.end
    kept, [_, second], with_green = check("red", "green")
    assert kept <= second.offset
    assert not torch.allclose(with_blue, with_green, atol=1e-3)
