"""Put to a server the questions that a results file has no answer for."""

import asyncio
import sys
from collections.abc import Callable

import openai

from benchmarks.accuracy.questions import Question
from benchmarks.accuracy.results import Reply, Results, Settings

# A wrong key, model or address fails every question alike, so these end the run.
WRONG_SETUP = (openai.AuthenticationError, openai.PermissionDeniedError, openai.NotFoundError)

Decode = Callable[[list[int]], str]


async def ask_all(
    client: openai.AsyncOpenAI,
    questions: list[Question],
    results: Results,
    concurrency: int,
    decode: Decode | None = None,
) -> None:
    """With the model's `decode`, replies also keep the raw prompt and output."""
    pending = [question for question in questions if not results.answered(question.id)]
    queue = enumerate(pending, start=len(questions) - len(pending) + 1)

    async def work() -> None:
        for number, question in queue:
            reply = await ask(client, question, results.settings, decode)
            results.add(reply)
            outcome = reply.error or reply.finish
            print(f"{number}/{len(questions)} {question.id}: {outcome!r}", file=sys.stderr)

    async with client, asyncio.TaskGroup() as group:
        for _ in range(concurrency):
            group.create_task(work())


async def ask(
    client: openai.AsyncOpenAI, question: Question, settings: Settings, decode: Decode | None
) -> Reply:
    extras = {"chat_template_kwargs": {"enable_thinking": settings.thinking}}
    try:
        completion = await client.chat.completions.create(
            model=settings.model,
            messages=question.messages,
            tools=[{"type": "function", "function": f} for f in question.functions.values()],
            temperature=0,
            max_completion_tokens=settings.max_tokens,
            extra_body=extras | ({"return_token_ids": True} if decode else {}),
        )
    except WRONG_SETUP:
        raise
    except openai.APIStatusError as error:
        return Reply(question.id, error=str(error))
    choice, usage = completion.choices[0], completion.usage
    return Reply(
        question.id,
        content=choice.message.content or "",
        calls=[
            {"name": call.function.name, "arguments": call.function.arguments}
            for call in choice.message.tool_calls or []
        ],
        finish=choice.finish_reason,
        usage=usage.model_dump(include={"prompt_tokens", "completion_tokens"}) if usage else {},
        prompt=decode(completion.prompt_token_ids) if decode else "",
        output=decode(choice.token_ids) if decode else "",
    )
