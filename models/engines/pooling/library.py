"""Run sentence-transformers' own modules in the launcher."""

import argparse
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy
import torch
from sentence_transformers import CrossEncoder, SentenceTransformer

from toolwire.models.checkpoint.hub_files import source_flags
from toolwire.models.checkpoint.recipe import Recipe, take_runner
from toolwire.models.encoding.pooled import SAMPLE, PooledEncoder
from toolwire.models.engines.base import Health
from toolwire.models.engines.pooling.base import PoolerFacts, Rows
from toolwire.models.options import token_count
from toolwire.models.request.errors import EngineError, LoadError, first_line
from toolwire.models.request.pooling import Input

_CPU_TOKENS, _GPU_TOKENS = 1024, 16384
_PASS_TOKENS = 48
"""On a CPU, one more pass through the model costs about as much as so many tokens."""
_DTYPES = {"half": "float16", "float": "float32"}


class _OneDnnLinear(torch.nn.Linear):
    """torch multiplies float32 with MKL, which on AMD's processors takes twice as long."""

    def forward(self, input: torch.Tensor) -> Any:
        return torch.ops.mkldnn._linear_pointwise(input, self.weight, self.bias, "none", [], "")


class LibraryPooler:
    name = "transformers"

    def __init__(self, recipe: Recipe, words: Sequence[str], reason: str) -> None:
        self._recipe, self._words, self._flags = recipe, words, _read_flags(words, reason)
        self._thread = ThreadPoolExecutor(1, "engine")  # torch starts threads for each caller.

    def load(self) -> PoolerFacts:
        recipe, flags = self._recipe, self._flags
        is_cpu = not torch.accelerator.is_available()
        dtype = "float32" if is_cpu and flags.dtype == "auto" else flags.dtype
        try:
            kind = CrossEncoder if recipe.ability == "rerank" else SentenceTransformer
            self._model = kind(
                recipe.name,
                revision=flags.revision,
                cache_folder=flags.download_dir,
                token=flags.hf_token,
                trust_remote_code=flags.trust_remote_code,
                model_kwargs={"dtype": _DTYPES.get(dtype, dtype)},
            ).eval()
        except Exception as error:
            raise LoadError(f"cannot load {recipe.name}: {first_line(error)}") from error
        if recipe.normalizes:
            del self._model[-1]
        if is_cpu and self._model.dtype == torch.float32 and torch.backends.mkl.is_available():
            for module in self._model.modules():
                if type(module) is torch.nn.Linear:
                    module.__class__ = _OneDnnLinear
        tokens = _CPU_TOKENS if is_cpu else _GPU_TOKENS
        self._pass_tokens = _PASS_TOKENS * tokens // _CPU_TOKENS
        encoder = PooledEncoder(recipe, self._words, None)
        if encoder.positions and (flags.max_model_len or 0) > encoder.positions:
            raise LoadError(
                f"--max-model-len is above the model's own length of {encoder.positions}"
            )
        width = self.pool([self._checked_sample(encoder)]).shape[1]
        return PoolerFacts(flags.max_model_len or encoder.max_length, width, tokens)

    def pool(self, inputs: Sequence[Input]) -> Rows:
        try:
            return self._thread.submit(self._pool, inputs).result()
        except Exception as error:
            raise EngineError(first_line(error)) from None

    def health(self) -> Health:
        return "ready"

    def metrics(self) -> bytes:
        return b""

    def close(self) -> None:
        pass

    def _checked_sample(self, encoder: PooledEncoder) -> Input:
        """The front end makes the tokens, so it must make the same as the library."""
        recipe, ours = self._recipe, encoder.sample()
        sample = SAMPLE if recipe.ability == "rerank" else SAMPLE[0]
        theirs = self._model.preprocess([sample], prompt=recipe.default_prompt)
        # Without its files, the library would put a chat model's template around a text.
        if recipe.modules and theirs["input_ids"][0].tolist() != list(ours.ids):
            raise LoadError(f"{recipe.name} prepares its texts in a way that is not served")
        self._constants = {k: theirs[k] for k in ("modality", "logits_to_keep") if k in theirs}
        return ours

    @torch.inference_mode()
    def _pool(self, inputs: Sequence[Input]) -> Rows:
        rows: dict[int, Rows] = {}
        for group in self._alike(inputs):
            rows |= dict(zip(group, self._forward([inputs[at] for at in group]), strict=True))
        return numpy.stack([rows[at] for at in range(len(inputs))])

    def _alike(self, inputs: Sequence[Input]) -> Iterator[list[int]]:
        """A group ends where padding the shorter inputs would cost more than another pass."""
        order = sorted(range(len(inputs)), key=lambda at: -len(inputs[at].ids))
        for prompt_length in {each.prompt_length for each in inputs}:
            left = [at for at in order if inputs[at].prompt_length == prompt_length]
            while left:
                longest = len(inputs[left[0]].ids)
                saved = [
                    (longest - len(inputs[at].ids)) * (len(left) - n) for n, at in enumerate(left)
                ]
                end = next(
                    (n for n, gain in enumerate(saved) if gain > self._pass_tokens), len(left)
                )
                yield left[:end]
                left = left[end:]

    def _forward(self, inputs: list[Input]) -> Any:
        tokenizer, length = self._model.tokenizer, len(inputs[0].ids)
        ids, mask, types = table = numpy.zeros((3, len(inputs), length), numpy.int64)
        ids[:] = tokenizer.pad_token_id or 0
        for row, each in enumerate(inputs):
            count = len(each.ids)
            span = slice(-count, None) if tokenizer.padding_side == "left" else slice(count)
            ids[row, span], mask[row, span], types[row, span] = each.ids, 1, [*each.types] or 0
        names = ["input_ids", "attention_mask"]
        names += ["token_type_ids"] * ("token_type_ids" in tokenizer.model_input_names)
        features = dict(zip(names, torch.from_numpy(table).to(self._model.device), strict=False))
        if inputs[0].prompt_length:
            features["prompt_length"] = torch.tensor([inputs[0].prompt_length])
        output = self._model(features | self._constants)
        rows = output["scores" if self._recipe.ability == "rerank" else "sentence_embedding"]
        return rows.float().reshape(len(inputs), -1).cpu().numpy()


def _read_flags(words: Sequence[str], reason: str) -> argparse.Namespace:
    parser = source_flags()
    dtypes = ["auto", "bfloat16", *_DTYPES, *_DTYPES.values()]
    parser.add_argument("--dtype", choices=dtypes, default="auto")
    parser.add_argument("--max-model-len", type=token_count)
    try:
        known, others = parser.parse_known_args(take_runner(words)[1])
    except argparse.ArgumentError as error:
        raise LoadError(str(error)) from None
    if others:
        named = " ".join(word.split("=")[0] for word in others if word.startswith("-")) or others[0]
        raise LoadError(f"sentence-transformers cannot honour {named}; it runs because {reason}")
    return known
