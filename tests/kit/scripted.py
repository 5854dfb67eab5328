"""An engine that plays the replay platform's scripts without vLLM, so that it starts at once.

It has what tests can see of vLLM's: real grammars, and a prefix cache of whole blocks.
tests/models/engines/test_contract.py holds it and the real engines to the same behaviour.
"""

import argparse
import asyncio
import functools
import hashlib
import itertools
import pickle
from pathlib import Path

import xgrammar

from tests.kit.replay.vllm_replay.scripts import Scripts
from toolwire.models.encoding.block_hashes import BlockHashing
from toolwire.models.encoding.index import Beginning, Encoded
from toolwire.models.engines.base import EngineFacts, Step
from toolwire.models.engines.grammars.converting import to_ebnf
from toolwire.models.engines.grammars.matchers import Matchers
from toolwire.models.ids import packed
from toolwire.models.request.errors import EngineError
from toolwire.models.request.trace import Trace
from toolwire.parsers.grammar import OwnTag

HASHING = BlockHashing(lambda block: hashlib.sha256(pickle.dumps(block)).digest(), 64, b"")
IDLE_STEP_SECONDS = 0.01
_tokens_of = functools.cache(xgrammar.TokenizerInfo.from_huggingface)


class ScriptedEngine:
    name = "scripted"
    to_ebnf = staticmethod(to_ebnf)

    def __init__(self, checkpoint, folder, max_length, flags=()):
        """It sees if the checkpoint has a processor, and then takes the flags for images."""
        self._name, self._flags = checkpoint.name, flags
        self._vocabulary, self._max_length = checkpoint.vocabulary, max_length
        self._scripts = Scripts(folder, checkpoint.vocabulary.tokenizer)
        self._blocks = set()
        self._compiled = functools.lru_cache(64)(self._compile)
        self.running = self.processed_images = 0

    def load(self):
        tokenizer = self._vocabulary.tokenizer
        tokens = _tokens_of(tokenizer, vocab_size=self._vocabulary.size)
        # A script is only checked against the grammar, so no mask need be computed.
        self._compiler = xgrammar.GrammarCompiler(
            tokens, max_threads=1, cache_enabled=False, enable_dynamic_compilation=True
        )
        self._matchers = Matchers(tokens)
        stops, most = frozenset([tokenizer.eos_token_id]), self._load_processor()
        given = dict(itertools.pairwise(self._flags)).get("--num-gpu-blocks-override")
        sizes = [HASHING.block_size * int(given or 1 << 16)]  # It says so, but evicts nothing.
        return EngineFacts(
            self._max_length, stops, {}, HASHING, cache_tokens=sizes, max_images=most
        )

    def expand(self, picture):
        self.processed_images += 1
        return self._processor.images.get(picture).expansion

    def check_grammar(self, grammar):
        if not isinstance(grammar, OwnTag):
            self._compiled(grammar)

    async def generate(self, task):
        options, playback = task.sampling, self._scripts.start(task.prompt)
        stops, matcher = list(options.stop_token_ids), None
        if isinstance(task.grammar, OwnTag):
            matcher = self._matchers.matcher(task.grammar, stops, written=task.written_ids)
        elif task.grammar:
            ends = stops or [self._vocabulary.tokenizer.eos_token_id]
            matcher = xgrammar.GrammarMatcher(
                self._compiled(task.grammar), override_stop_tokens=ends
            )
            assert all(map(matcher.accept_token, task.written_ids))
        cached, said, finish = self._cached_tokens(task), [], None
        self.running += 1
        try:
            while not finish:
                is_over = playback.position >= len(playback.tokens)
                await asyncio.sleep(IDLE_STEP_SECONDS if is_over else 0)
                start = len(said)
                for token in playback.advance():
                    if matcher and not (matcher.is_terminated() or matcher.accept_token(token)):
                        raise EngineError("the grammar rejected the script")
                    said.append(token)
                    if token in stops or len(said) == options.max_tokens:
                        finish = "stop" if token in stops else "length"
                        break
                yield Step(said[start:], finish, cached)
        finally:
            self.running -= 1
            self._keep_blocks(task, said[:-1])  # The last token is never computed.

    def health(self):
        return "ready"

    def close(self):
        pass

    def _load_processor(self):
        if not Path(self._name, "processor_config.json").exists():
            return 0
        from toolwire.models.engines.transformers import processor

        flags, _ = processor.parse_with_image_flags(argparse.ArgumentParser(), self._flags)
        self._processor = processor.HfProcessor(self._name, flags)
        return processor.max_images(flags)

    def _compile(self, grammar):
        return self._compiler.compile_structural_tag(grammar)

    def _cached_tokens(self, task):
        hashes = task.block_hashes or self._hashes(task, task.prompt)
        usable = hashes[: (len(task.prompt) - 1) // HASHING.block_size]
        return HASHING.block_size * len(self._blocks.intersection(usable))

    def _keep_blocks(self, task, generated):
        self._blocks.update(self._hashes(task, task.prompt + packed(generated)))

    def _hashes(self, task, ids):
        spans = [placed.span for placed in task.images]
        prompt = Encoded(task.prompt, Beginning(), task.block_hashes or (), spans)
        return HASHING.hashes(ids, task.cache_salt, prompt, Trace(), task.adapter, spans)
