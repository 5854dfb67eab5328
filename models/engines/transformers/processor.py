"""Run the model's own transformers processor on one image at a time."""

import argparse
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from PIL.Image import Image
from transformers import AutoProcessor

from toolwire.models.ids import packed
from toolwire.models.images.expansion import DEFAULT_MAX_IMAGES, Expansion
from toolwire.models.images.processing import Processed, ProcessedImages

_JSON_FLAGS = "--limit-mm-per-prompt", "--mm-processor-kwargs"
_DOTTED = re.compile(rf"({'|'.join(_JSON_FLAGS)})\.([^=]+)(?:=(.*))?", re.DOTALL)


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


def add_image_flags(parser: argparse.ArgumentParser) -> None:
    for flag in _JSON_FLAGS:
        parser.add_argument(flag, action=_Merged, default={})
    parser.add_argument("--mm-processor-cache-gb", type=float, default=4)
    parser.add_argument("--language-model-only", action=argparse.BooleanOptionalAction)


def max_images(flags: argparse.Namespace) -> int:
    limit = flags.limit_mm_per_prompt.get("image", DEFAULT_MAX_IMAGES)
    count = limit.get("count", DEFAULT_MAX_IMAGES) if isinstance(limit, dict) else limit
    if type(count) is not int or count < 0:
        raise argparse.ArgumentError(None, "--limit-mm-per-prompt takes a number of images")
    return 0 if flags.language_model_only else count


def without_dots(words: Sequence[str]) -> list[str]:
    """vLLM also takes `--flag.key value` for `--flag '{"key": value}'`."""
    plain, rest = [], iter(words)
    for word in rest:
        if found := _DOTTED.fullmatch(word):
            value: Any = next(rest, "") if found[3] is None else found[3]
            try:
                value = json.loads({"True": "true", "False": "false"}.get(value, value))
            except ValueError:
                value = str(value)
            for key in reversed(found[2].split(".")):
                value = {key: value}
            word = f"{found[1]}={json.dumps(value)}"
        plain.append(word)
    return plain


class _Merged(argparse.Action):
    def __call__(self, parser: Any, flags: Any, text: Any, flag: str | None = None) -> None:
        try:
            setattr(flags, self.dest, _merged(getattr(flags, self.dest), json.loads(text)))
        except (ValueError, AttributeError):
            raise argparse.ArgumentError(self, "it takes a JSON object") from None


def _merged(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    return old | {
        key: _merged(old[key], value) if type(old.get(key)) is type(value) is dict else value
        for key, value in new.items()
    }
