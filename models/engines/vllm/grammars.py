"""Grammars inside an engine core: a request whose masks take work delays no other."""

import time
from concurrent.futures import Future
from math import inf
from typing import Any

import numpy
from vllm.config import SchedulerConfig
from vllm.outputs import RequestError
from vllm.v1.engine import core
from vllm.v1.structured_output import StructuredOutputManager

from toolwire.models.engines.grammars.client_grammars import ClientGrammars, ClientMatcher
from toolwire.models.engines.grammars.matchers import Matchers
from toolwire.models.engines.grammars.pacing import STEP_SECONDS, Paced, Pacer
from toolwire.models.engines.vllm.extra_args import KEY, OWN_TAG, WRITTEN

_chosen_scheduler = SchedulerConfig.get_scheduler_cls


def install() -> None:
    core.StructuredOutputManager = GrammarManager
    SchedulerConfig.get_scheduler_cls = lambda config: type(
        "Scheduler", (Holding, _chosen_scheduler(config)), {}
    )


class GrammarManager(StructuredOutputManager):  # type: ignore[misc]
    """A request's `grammar` is a `Paced`. It holds from the start, as ours cover reasoning."""

    def __init__(self, config: Any) -> None:
        """The core makes it before it reports ready, so no request waits for these tables."""
        super().__init__(config)
        compiler = self._get_backend("xgrammar").full_vocab_compiler
        vocabulary = compiler.compile_grammar('root ::= ""').tokenizer_info
        self.backends.clear()  # Only it knows each kind of tokenizer, but the rest is not needed.
        self._own, self._clients = Matchers(vocabulary), ClientGrammars(vocabulary)
        self._stride = 1 + config.num_spec_tokens_for_verification
        shape = config.scheduler_config.max_num_seqs * self._stride, len(self._own.any_token)
        self._rows = numpy.empty(shape, numpy.int32)
        self.late: list[Any] = []
        """The requests of the last step that got no masks, or may get none in the next."""
        # A step that is taken back would cost the whole prompt without a prefix cache.
        self._insists = not (
            config.scheduler_config.async_scheduling and config.cache_config.enable_prefix_caching
        )
        # Without it each rank has a scheduler, and no clock may decide for one of them.
        self.pacer = Pacer(STEP_SECONDS if self._use_async_grammar_compilation else inf)

    def grammar_init(self, request: Any) -> None:
        """Runs on the thread that reads all requests, where nothing may be slow or raise."""
        params, wanted = request.sampling_params, request.structured_output_request
        given, extra = params.structured_outputs.structural_tag, params.extra_args or {}
        stops, key = params.all_stop_token_ids, extra.get(KEY, "")
        written = request.prompt_token_ids[-extra[WRITTEN] :] if WRITTEN in extra else ()
        if extra.get(OWN_TAG):
            wanted.grammar = Paced(self._own.matcher(given, stops, key, written), key)
            return
        grammar: Future[Paced] = Future()

        def pass_on(compiled: Future[ClientMatcher]) -> None:
            if error := compiled.exception():
                grammar.set_exception(error.with_traceback(None))
            else:
                grammar.set_result(Paced(compiled.result(), key))

        compiling = self._clients.matcher(given, stops, key, request.is_finished, written)
        compiling.add_done_callback(pass_on)
        wanted.grammar = grammar
        if not self._use_async_grammar_compilation:
            grammar.exception()

    def grammar_bitmask(self, requests: Any, request_ids: list[str], drafts: Any) -> Any:
        rows, stride, unknown = self._rows, self._stride, {}
        for at, request_id in enumerate(request_ids):
            request = requests[request_id]
            paced, drafted = request.structured_output_request.grammar, drafts.get(request_id, ())
            if not drafted and (mask := paced.matcher.mask) is not None:
                rows[at * stride] = mask  # Rows beyond a request's drafts are not applied.
            else:
                unknown[at * stride] = request, paced, drafted
        wanted = [(paced, drafted) for _, paced, drafted in unknown.values()]
        self.pacer.for_step(wanted, self._insists)
        for first, (request, paced, drafted) in unknown.items():
            # The further rows follow a refused draft, or belong to a step that is taken back.
            masks = paced.masks or ()
            rows[first + len(masks) : first + 1 + len(drafted)] = -1
            for at, mask in enumerate(masks, first):
                rows[at] = mask
            if paced.wary or not masks:
                self.late.append(request)
        return rows[: len(request_ids) * stride]

    def trim_spec_tokens(self, request: Any, drafts: list[int]) -> list[int]:
        """The masks refuse a wrong draft. To try it here would be work outside the step's time."""
        if request.use_structured_output and -1 in drafts:
            return drafts[: drafts.index(-1)]
        return drafts

    def accept_tokens(self, request: Any, tokens: list[int]) -> bool:
        if wanted := request.structured_output_request:
            matcher = wanted.grammar.matcher
            for token in tokens:
                if not matcher.accept_token(token):
                    return bool(matcher.is_terminated())
        return True


class Holding:
    """Goes before vLLM's scheduler, or the operator's, and keeps the held out of its steps."""

    _held: dict[Any, Paced]

    def __init__(self: Any, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._held, self._was_idle = {}, True
        self._pacer = self.structured_output_manager.pacer

    def schedule(self: Any, *args: Any, **options: Any) -> Any:
        self._pacer.begin_step()
        held = self._held = {r: paced for r, paced in self._held.items() if not r.is_finished()}
        self._hold_late_ones()
        at_rest = [paced for request, paced in held.items() if not request.num_in_flight_tokens]
        self._pacer.between_steps(at_rest, self._was_idle)
        for request, paced in [*held.items()]:
            if not self._is_ready(request, paced):
                following = self.current_step + 2  # `schedule` first counts its own step.
                request.next_decode_eligible_step = max(
                    request.next_decode_eligible_step, following
                )
                continue
            request.spec_token_ids = []  # Their masks are not made.
            if paced.wary:
                paced.wary -= 1
            else:
                del held[request]
        output = super().schedule(*args, **options)  # type: ignore[misc]
        self._was_idle = not output.total_num_scheduled_tokens
        return output

    def get_grammar_bitmask(self: Any, output: Any) -> Any:
        """With asynchronous scheduling, a request is in a step before its last token is known.

        If its mask is then not made in time, the step's token is dropped, and the request resumes
        from the prefix cache as any preempted one does.
        """
        masks, late = super().get_grammar_bitmask(output), self.structured_output_manager.late  # type: ignore[misc]
        while late:
            request = late.pop()
            paced = self._held[request] = request.structured_output_request.grammar
            if not paced.masks and request in self.running:
                self.running.remove(request)
                self._preempt_request(request, time.monotonic(), drop_stale_output=True)
        return masks

    def _hold_late_ones(self: Any) -> None:
        """Where a request's last token is known, its masks are made before it joins the step."""
        unknown = {}
        for request in self.running:
            if request.num_in_flight_tokens or not request.use_structured_output:
                continue
            paced = request.structured_output_request.grammar
            if (request.spec_token_ids or paced.matcher.mask is None) and request not in self._held:
                unknown[request] = paced
        self._pacer.for_step([(paced, r.spec_token_ids) for r, paced in unknown.items()])
        self._held |= {request: paced for request, paced in unknown.items() if not paced.masks}

    def _handle_blocked_waiting_request(self: Any, request: Any) -> bool:
        """A request begins, or resumes, only with its next mask made."""
        if not super()._handle_blocked_waiting_request(request):  # type: ignore[misc]
            return False
        if not request.use_structured_output:
            return True
        paced = request.structured_output_request.grammar
        if not paced.is_ready and request not in self._held:
            self._held[request] = paced
            if not request.num_in_flight_tokens:
                self._pacer.between_steps([paced], self._was_idle)
        return bool(self._is_ready(request, paced))

    def _is_ready(self: Any, request: Any, paced: Paced) -> bool:
        if paced.error:
            self.grammar_compile_error_reqs[request.request_id] = RequestError(
                code="validation_error", message=str(paced.error)
            )
            return False
        return paced.is_ready and not request.num_in_flight_tokens
