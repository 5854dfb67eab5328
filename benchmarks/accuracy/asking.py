"""Put to a server the questions that a results file has no answer for."""

import asyncio
import sys
from collections.abc import Callable
from typing import Any

import openai
from openai.types.chat import ChatCompletion

from benchmarks.accuracy.questions import Question
from benchmarks.accuracy.results import REFUSED, Reply, Results, Settings
from benchmarks.accuracy.typed_questions import TypedQuestion

# A wrong key, model or address fails every question alike, so these end the run.
WRONG_SETUP = (openai.AuthenticationError, openai.PermissionDeniedError, openai.NotFoundError)
BUSY = (408, 429, 503, 504)

Decode = Callable[[list[int]], str]


async def ask_all(
    client: openai.AsyncOpenAI,
    questions: list[Question | TypedQuestion],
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
    client: openai.AsyncOpenAI,
    question: Question | TypedQuestion,
    settings: Settings,
    decode: Decode | None,
) -> Reply:
    extras = {"chat_template_kwargs": {"enable_thinking": settings.thinking}}
    try:
        completion = await _send(
            client,
            question,
            model=settings.model,
            temperature=0,
            max_completion_tokens=settings.max_tokens,
            extra_body=extras | ({"return_token_ids": True} if decode else {}),
        )
    except WRONG_SETUP:
        raise
    except openai.APIStatusError as error:
        if isinstance(question, TypedQuestion) and error.status_code not in BUSY:
            return Reply(question.id, content=str(error), finish=REFUSED)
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


async def _send(
    client: openai.AsyncOpenAI, question: Question | TypedQuestion, **options: Any
) -> ChatCompletion:
    if isinstance(question, Question):
        tools = [{"type": "function", "function": f} for f in question.functions.values()]
        return await client.chat.completions.create(
            messages=question.messages, tools=tools, **options
        )
    # Raw, because the SDK would raise on the very answers that are to be counted.
    raw = await client.chat.completions.with_raw_response.parse(
        messages=[{"role": "user", "content": question.prompt}],
        response_format=question.model,
        **options,
    )
    return ChatCompletion.construct(**raw.http_response.json())
