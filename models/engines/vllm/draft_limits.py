"""Inside an engine core: leave the default drafts out where they would cost or change anything."""

from typing import Any

from vllm.config import SchedulerConfig

from toolwire.models.engines.vllm.drafting import is_default

_TOKENS_PER_STEP = 150
"""How many tokens a GPU computes in the time that it reads the weights."""
_ALLOWANCE, _MOST_SAVED = 0.005, 3.0
"""In steps: what each one may spend on finding out whether drafts pay, and what can be saved up."""


def install() -> None:
    chosen = SchedulerConfig.get_scheduler_cls
    SchedulerConfig.get_scheduler_cls = lambda config: type(
        "Scheduler", (DraftLimits, chosen(config)), {}
    )


class DraftLimits:
    """Goes before vLLM's scheduler. A drafter that the operator has configured is left alone."""

    dynamic_sd_lookup: list[int] | None

    def __init__(self: Any, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._is_limited = is_default(self.vllm_config.speculative_config)
        self._lengths = self.dynamic_sd_lookup
        self._no_lengths = [0] * len(self._lengths or ())
        self._saved, self._undrafted = _MOST_SAVED, list[Any]()

    def add_request(self: Any, request: Any) -> None:
        super().add_request(request)  # type: ignore[misc]
        if not self._is_limited:
            return
        # Verifying keeps the distribution, but draws other tokens from the same seed.
        params, size = request.sampling_params, self.vllm_config.model_config.get_vocab_size()
        is_seeded = params.seed is not None and params.temperature > 0
        # A draft may repeat an image's placeholder, for which some models have no embedding.
        if is_seeded or (request.mm_features and max(request.prompt_token_ids) >= size):
            self._undrafted.append(request)

    def schedule(self: Any, *args: Any, **options: Any) -> Any:
        self._undrafted = [request for request in self._undrafted if not request.is_finished()]
        for request in self._undrafted:
            request.spec_token_ids = []
        return super().schedule(*args, **options)  # type: ignore[misc]

    def update_from_output(self: Any, step: Any, output: Any) -> Any:
        """Drafts go on only while they have saved more time than they took."""
        if self._is_limited and (requests := len(step.num_scheduled_tokens)):
            self._saved += _ALLOWANCE
            if drafted := sum(map(len, step.scheduled_spec_decode_tokens.values())):
                accepted = sum(len(tokens) - 1 for tokens in output.sampled_token_ids if tokens)
                # Steps go on for the slowest request, so the others' gain counts only by half.
                gained = accepted / requests * (1 + 1 / requests) / 2
                self._saved += gained - drafted / (_TOKENS_PER_STEP + requests)
            self._saved = min(self._saved, _MOST_SAVED)
            self.dynamic_sd_lookup = self._lengths if self._saved > 0 else self._no_lengths
        return super().update_from_output(step, output)  # type: ignore[misc]
