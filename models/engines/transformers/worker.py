"""Run transformers in the launcher. Its tasks take turns, and are not batched."""

import argparse
import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing
from multiprocessing.connection import Connection
from typing import Any

import torch
import xgrammar
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING,
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
)

from toolwire.models.checkpoint.files import hub_options, load_checkpoint, source_flags
from toolwire.models.engines.base import EngineFacts, Step, Task, eos_ids
from toolwire.models.engines.grammars.client_grammars import ClientGrammars
from toolwire.models.engines.grammars.matchers import Matchers
from toolwire.models.engines.transformers.cache_pool import CachePool
from toolwire.models.engines.transformers.decoding import decode
from toolwire.models.engines.transformers.lora import PeftAdapters
from toolwire.models.engines.transformers.processor import (
    HfProcessor,
    max_images,
    parse_with_image_flags,
)
from toolwire.models.engines.transformers.sampler import Sampler
from toolwire.models.engines.transformers.time_slices import TimeSlices
from toolwire.models.keyed_threads import current_key
from toolwire.models.options import token_count
from toolwire.models.prompt.images.expansion import TEXT_ONLY, Expansion, Picture
from toolwire.models.request.errors import EngineError, LoadError, RequestError, first_line
from toolwire.models.request.request import Adapter
from toolwire.models.request.sampling import NEUTRAL
from toolwire.parsers.grammar import OwnTag
from toolwire.parsers.masks.work import AnyMatcher, GrammarError

logger = logging.getLogger(__name__)

_UNSTATED_LENGTH = 8192
_DTYPES = {"half": "float16", "float": "float32"} | {
    name: name for name in ("auto", "bfloat16", "float16", "float32")
}


class Worker:
    name = "transformers"
    is_local, replicas = True, 1

    def __init__(self, model: str, flags: Sequence[str], reason: str) -> None:
        self._name, self._words, self._flags = model, flags, _read_flags(flags, reason)
        self._rota = TimeSlices(self._flags.max_num_seqs)
        self._processor: HfProcessor | None = None
        self.takes_adapters: bool = self._flags.enable_lora

    def load(self) -> tuple[EngineFacts, str]:
        """Also gives a line for the log."""
        flags = self._flags
        # Prompts are the front end's business, which may have been given another template.
        tokenizer = load_checkpoint(self._name, "{{ 0 }}", self._words).vocabulary.tokenizer
        device = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
        dtype = _best_dtype(device) if flags.dtype == "auto" else _DTYPES[flags.dtype]
        source = hub_options(flags) | {"trust_remote_code": flags.trust_remote_code}
        try:
            kind, blindness = self._choose_kind(source)
            model = kind.from_pretrained(self._name, dtype=dtype, **source).to(device)
        except Exception as error:
            raise LoadError(f"cannot load the weights: {first_line(error)}") from error
        config, generation = model.config.get_text_config(), model.generation_config.to_diff_dict()
        longest = getattr(config, "max_position_embeddings", None)
        if longest and (flags.max_model_len or 0) > longest:
            raise LoadError(f"--max-model-len is above the model's own length of {longest}")
        stop_ids = eos_ids(generation.get("eos_token_id"), tokenizer.eos_token_id)
        generation["max_tokens"] = generation.get("max_new_tokens")
        known = (name for name in [*NEUTRAL, "max_tokens"] if generation.get(name) is not None)
        defaults = {name: generation[name] for name in known}
        tokens = xgrammar.TokenizerInfo.from_huggingface(
            tokenizer, vocab_size=config.vocab_size, stop_token_ids=sorted(stop_ids)
        )
        self._own, self._clients = Matchers(tokens), ClientGrammars(tokens)
        self._caches = CachePool(model, flags.enable_prefix_caching)
        self._adapters = PeftAdapters(model, flags.max_lora_rank)
        length = flags.max_model_len or longest or _UNSTATED_LENGTH
        facts = EngineFacts(
            length,
            stop_ids,
            defaults,
            takes_adapters=self.takes_adapters,
            max_images=flags.max_images if self._processor else 0,
            blindness=blindness,
            embedded_ids=config.vocab_size,
        )
        return facts, f"Loaded the weights on {device} as {model.dtype}"

    def check_grammar(self, grammar: str) -> None:
        self._clients.matcher(grammar, (), current_key.get()).result()

    def expand(self, picture: Picture) -> Expansion:
        assert self._processor
        return self._processor.images.get(picture).expansion

    def generate(self, task: Task, connection: Connection) -> Iterator[Step]:
        """The front end aborts by closing the connection, which makes that readable."""

        def is_aborted() -> bool:
            return connection.closed or connection.poll()

        steps = self._run(task, Sampler(task, self._matcher(task, is_aborted)), is_aborted)
        yield from self._rota.run(steps, task.key)

    def add_adapter(self, adapter: Adapter) -> None:
        self._rota.call(lambda: self._adapters.add(adapter))

    def remove_adapter(self, adapter: Adapter) -> None:
        self._rota.call(lambda: self._adapters.remove(adapter))

    def ask_for_answer(self, replica: int) -> Future[None]:
        """A step on a CPU may take minutes, so only this process as a whole can freeze."""
        answer: Future[None] = Future()
        answer.set_result(None)
        return answer

    def run_until_dead(self) -> None:
        threading.Event().wait()

    def metrics(self) -> bytes:
        return b""

    def close(self) -> None:
        pass

    def _choose_kind(self, source: dict[str, Any]) -> tuple[Any, str]:
        """The class that loads the model, and what to say if it is to see no images."""
        config = type(AutoConfig.from_pretrained(self._name, **source))
        if config not in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
            return AutoModelForCausalLM, TEXT_ONLY
        blindness = TEXT_ONLY
        try:
            if self._flags.max_images:
                self._processor = HfProcessor(self._name, self._flags, **source)
        except (ImportError, OSError, ValueError) as error:  # Text is served all the same.
            logger.warning("Images are refused: the processor fails: %s", first_line(error))
            blindness = "this model's image processor did not load; the server's log has the cause"
        needs_all = self._processor or config not in MODEL_FOR_CAUSAL_LM_MAPPING
        return AutoModelForImageTextToText if needs_all else AutoModelForCausalLM, blindness

    @torch.inference_mode()
    def _run(
        self, task: Task, sampler: Sampler, is_aborted: Callable[[], bool]
    ) -> Iterator[Step | None]:
        with closing(decode(task, sampler, self._caches, self._processor)) as steps:
            while not is_aborted():
                self._adapters.use(task.adapter)
                try:
                    step = next(steps)
                except GrammarError as error:
                    raise RequestError(str(error)) from None
                except Exception as error:
                    logger.exception("The model failed")
                    raise EngineError(first_line(error)) from None
                if step and step.finish:
                    steps.close()  # Its next turn may come at once, and is to find the cache.
                    yield step
                    return
                yield step

    def _matcher(self, task: Task, is_aborted: Callable[[], bool]) -> AnyMatcher | None:
        if not task.grammar:
            return None
        wanted = task.grammar, task.sampling.stop_token_ids, task.key
        if isinstance(task.grammar, OwnTag):
            return self._own.matcher(*wanted, task.written_ids)
        return self._clients.matcher(*wanted, is_aborted, task.written_ids).result()


def _best_dtype(device: torch.device) -> str:
    if device.type != "cpu":
        return "auto"
    # Without bfloat16 instructions, prefill in that type is many times slower.
    native = any(has for name, has in torch.cpu.get_capabilities().items() if "bf16" in name)
    return "bfloat16" if native else "float32"


def _read_flags(flags: Sequence[str], reason: str) -> argparse.Namespace:
    parser = source_flags()
    parser.add_argument("--dtype", choices=_DTYPES, default="auto")
    parser.add_argument("--max-model-len", type=token_count)
    switch = argparse.BooleanOptionalAction
    parser.add_argument("--enable-prefix-caching", action=switch, default=True)
    parser.add_argument("--max-num-seqs", type=_task_count, default=8)
    parser.add_argument("--enable-lora", action=switch, default=False)
    parser.add_argument("--max-lora-rank", type=int, default=16)
    try:
        known, others = parse_with_image_flags(parser, flags)
        known.max_images = max_images(known)
    except argparse.ArgumentError as error:
        raise LoadError(str(error)) from None
    if others:
        named = " ".join(word.split("=")[0] for word in others if word.startswith("-")) or others[0]
        raise LoadError(f"the transformers engine cannot honour {named}; it runs because {reason}")
    return known


def _task_count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0")
    return int(text)
