"""Grammars inside an engine core: ours need no compiling, and a client's delays only its key."""

import sys
from concurrent.futures import Future
from typing import Any

from vllm.v1.engine import core
from vllm.v1.structured_output import StructuredOutputManager
from vllm.v1.structured_output.backend_xgrammar import XgrammarGrammar

from toolwire.models.engines.masks.matchers import Matchers
from toolwire.models.engines.vllm.compiles import Compiles
from toolwire.models.engines.vllm.plugin import OWN_TAG


def install() -> None:
    core.StructuredOutputManager = GrammarManager


class GrammarManager(StructuredOutputManager):  # type: ignore[misc]
    def __init__(self, config: Any) -> None:
        """The core makes it before it reports ready, so no request waits for these tables."""
        super().__init__(config)
        self.fill_bitmask_parallel_threshold = sys.maxsize  # Threads would queue for the GIL.
        self._xgrammar, self._compiles = self._get_backend("xgrammar"), Compiles()
        compiled = self._xgrammar.full_vocab_compiler.compile_grammar('root ::= ""')
        self._matchers = Matchers(compiled.tokenizer_info)

    def grammar_init(self, request: Any) -> None:
        """Runs on the thread that reads all requests, where nothing may be slow or raise."""
        params, structured = request.sampling_params, request.structured_output_request
        tag = params.structured_outputs.structural_tag
        if (params.extra_args or {}).get(OWN_TAG):
            structured.grammar = self._own(tag, params.all_stop_token_ids)
        elif self._use_async_grammar_compilation:
            structured.grammar = self._compiles.submit(
                lambda: self._create_grammar(request, self._xgrammar),
                tag,
                lane=request.cache_salt,
                is_dropped=request.is_finished,
            )
        else:
            super().grammar_init(request)

    def _own(self, tag: str, stops: set[int]) -> Future[Any]:
        made: Future[Any] = Future()
        try:
            matcher = self._matchers.matcher(tag, stops)
            made.set_result(XgrammarGrammar(self._xgrammar.vocab_size, matcher, None))
        except Exception as error:
            made.set_exception(error)
        return made
