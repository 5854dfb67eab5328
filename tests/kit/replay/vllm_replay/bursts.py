"""Let a script's `per_step` tokens pass vLLM's async scheduler, which expects one a step."""

from vllm.v1.core.sched.async_scheduler import AsyncScheduler
from vllm.v1.core.sched.output import SchedulerOutput
from vllm.v1.request import Request


class Scheduler(AsyncScheduler):
    def _update_after_schedule(self, scheduler_output: SchedulerOutput) -> None:
        scheduler_output.num_spec_tokens_to_schedule = 0  # The worker proposes none.
        super()._update_after_schedule(scheduler_output)

    def _update_request_with_output(
        self, request: Request, new_token_ids: list[int], is_stale: bool = False
    ) -> tuple[list[int], bool]:
        if request.num_output_placeholders and not is_stale:
            request.num_output_placeholders += len(new_token_ids) - 1
        return super()._update_request_with_output(request, new_token_ids, is_stale)
