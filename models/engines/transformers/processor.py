"""Run the model's own transformers processor on one image at a time."""

import argparse
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from PIL.Image import Image
from transformers import AutoProcessor

from toolwire.models.checkpoint.dotted_flags import take_json_flag
from toolwire.models.ids import packed
from toolwire.models.prompt.images.expansion import DEFAULT_MAX_IMAGES, Expansion
from toolwire.models.prompt.images.processing import Processed, ProcessedImages


class ImageInputs(NamedTuple):
    """What the model's `forward` takes beside an image's tokens."""

    tensors: Mapping[str, Any]
    token_types: Mapping[str, Mapping[int, int]]
    """For each input that has a value for every token, that value by the token's id."""

    def types_of(self, ids: Sequence[int], skipped: int = 0) -> dict[str, torch.Tensor]:
        return {
            name: torch.tensor([[0] * skipped + [kinds.get(token, 0) for token in ids]])
            for name, kinds in self.token_types.items()
        }


class HfProcessor:
    def __init__(self, model: str, flags: argparse.Namespace, **options: Any) -> None:
        self._options = flags.mm_processor_kwargs
        self._processor = AutoProcessor.from_pretrained(model, **options)
        is_reentrant = type(self._processor).__module__.startswith("transformers.")
        self.images = ProcessedImages(self._process, flags.mm_processor_cache_gb, is_reentrant)

    def _process(self, image: Image, placeholder: list[int]) -> Processed[ImageInputs]:
        text = self._processor.tokenizer.decode(placeholder)
        options = {"add_special_tokens": False, "return_tensors": "pt"}
        # Else an image that is one or three pixels high is taken for its own colour channels.
        options |= {"input_data_format": "channels_first"} if self._takes_tensors() else {}
        given = self._processor(text=[text], images=[[image]], **options | self._options)
        tensors = {name: value for name, value in given.items() if name != "attention_mask"}
        ids = tensors.pop("input_ids")[0].tolist()
        types = {
            name: dict(zip(ids, tensors.pop(name)[0].tolist(), strict=True))
            for name in list(tensors)
            if name.endswith("token_type_ids")
        }
        size = sum(value.nbytes for value in tensors.values() if isinstance(value, torch.Tensor))
        expansion = Expansion(packed(ids), 0, bytes(len(ids)))
        return Processed(expansion, ImageInputs(tensors, types), size)

    def _takes_tensors(self) -> bool:
        return getattr(self._processor.image_processor, "backend", None) == "torchvision"


def parse_with_image_flags(
    parser: argparse.ArgumentParser, words: Sequence[str]
) -> tuple[argparse.Namespace, list[str]]:
    """The flags that the parser knows and those for images, and the other words."""
    given = argparse.Namespace()
    given.limit_mm_per_prompt, words = take_json_flag(words, "--limit-mm-per-prompt")
    given.mm_processor_kwargs, words = take_json_flag(words, "--mm-processor-kwargs")
    parser.add_argument("--mm-processor-cache-gb", type=float, default=4)
    parser.add_argument("--language-model-only", action=argparse.BooleanOptionalAction)
    return parser.parse_known_args(words, given)


def max_images(flags: argparse.Namespace) -> int:
    limit = flags.limit_mm_per_prompt.get("image", DEFAULT_MAX_IMAGES)
    count = limit.get("count", DEFAULT_MAX_IMAGES) if isinstance(limit, dict) else limit
    if type(count) is not int or count < 0:
        raise argparse.ArgumentError(None, "--limit-mm-per-prompt takes a number of images")
    return 0 if flags.language_model_only else count
