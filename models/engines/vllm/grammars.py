"""Grammars inside an engine core: ours need no compiling, and a client's delays only its key."""

import sys
from concurrent.futures import Future
from typing import Any

from vllm.v1.engine import core
from vllm.v1.structured_output import StructuredOutputManager
from vllm.v1.structured_output.backend_xgrammar import XgrammarGrammar

from toolwire.models.engines.client_grammars import ClientGrammars
from toolwire.models.engines.masks.matchers import Matcher, Matchers
from toolwire.models.engines.vllm.compiles import Compiles
from toolwire.models.engines.vllm.extra_args import OWN_TAG


def install() -> None:
    core.StructuredOutputManager = GrammarManager


class GrammarManager(StructuredOutputManager):  # type: ignore[misc]
    def __init__(self, config: Any) -> None:
        """The core makes it before it reports ready, so no request waits for these tables."""
        super().__init__(config)
        self.fill_bitmask_parallel_threshold = sys.maxsize  # Threads would queue for the GIL.
        compiler = self._get_backend("xgrammar").full_vocab_compiler
        vocabulary = compiler.compile_grammar('root ::= ""').tokenizer_info
        self.backends.clear()  # Only it knows each kind of tokenizer, but the rest is not needed.
        self._size, self._compiles = vocabulary.vocab_size, Compiles()
        self._own, self._clients = Matchers(vocabulary), ClientGrammars(vocabulary)

    def grammar_init(self, request: Any) -> None:
        """Runs on the thread that reads all requests, where nothing may be slow or raise."""
        params = request.sampling_params
        tag, is_own = (
            params.structured_outputs.structural_tag,
            (params.extra_args or {}).get(OWN_TAG),
        )
        source = self._own if is_own else self._clients

        def make() -> Any:
            return XgrammarGrammar(self._size, source.matcher(tag, params.all_stop_token_ids), None)

        if is_own or tag in self._clients or not self._use_async_grammar_compilation:
            grammar: Future[Any] = Future()
            try:
                grammar.set_result(make())
            except Exception as error:
                grammar.set_exception(error)
        else:
            grammar = self._compiles.submit(make, request.cache_salt, request.is_finished)
        request.structured_output_request.grammar = grammar

    def grammar_bitmask(self, requests: Any, request_ids: list[str], drafts: Any) -> Any:
        """Without drafts, vLLM's general loop takes longer than the masks do."""
        masks = self._grammar_bitmask
        if masks is None or self.vllm_config.num_speculative_tokens:
            return super().grammar_bitmask(requests, request_ids, drafts)
        rows = masks.numpy()
        for row, request_id in enumerate(request_ids):
            grammar = requests[request_id].structured_output_request.grammar
            if grammar.is_terminated():
                rows[row] = -1
            elif type(grammar.matcher) is Matcher:
                rows[row] = grammar.matcher.mask()
            else:
                grammar.fill_bitmask(masks, row)
        return rows[: len(request_ids)]
