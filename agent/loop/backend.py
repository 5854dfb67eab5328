"""An OpenAI-compatible server, reached through the `openai` SDK."""

import logging
import re
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from toolwire.agent.tools.calls import Json, ToolError, as_text, log, shorten

if TYPE_CHECKING:  # The SDK takes a second to import, so only a run does that.
    from openai import AsyncOpenAI

LOCAL_URL = "http://127.0.0.1:8000/v1"
CONNECT_SECONDS = 10
_REFUSALS = (400, 404, 415, 422, 500)  # For an image, OpenRouter answers 404 and llama.cpp 500.
_IMAGE_DATA = re.compile(r"(data:image/\w+;base64,)[\w+/=]+")


@dataclass
class Backend:
    base_url: str
    api_key: str = field(repr=False)
    model: str | None
    timeout: float

    @asynccontextmanager
    async def connect(self) -> AsyncIterator["Connection"]:
        """Whatever the server or the network does wrong inside the block raises ToolError."""
        import openai

        timeout = openai.Timeout(self.timeout, connect=CONNECT_SECONDS)
        client = openai.AsyncOpenAI(base_url=self.base_url, api_key=self.api_key, timeout=timeout)
        try:
            async with client:
                self.model = self.model or await _served_model(client)
                yield Connection(client, self.model)
        except openai.APITimeoutError as error:
            raise ToolError("timeout", f"{self.base_url} did not answer in time.") from error
        except openai.APIConnectionError as error:
            raise ToolError("unreachable", f"No server answers at {self.base_url}.") from error
        except openai.APIError as error:
            detail = error.body.get("message") if isinstance(error.body, dict) else None
            status = f" {error.status_code}" if isinstance(error, openai.APIStatusError) else ""
            message = f"{error.request.url} answered{status}: {detail or error.message}"
            raise ToolError("backend_error", shorten(message, 2000)) from error
        except ValueError as error:
            raise ToolError("backend_error", f"{self.base_url}: {error}") from error


@dataclass
class Connection:
    client: "AsyncOpenAI"
    model: str
    refused: int = 0
    """How many forms of a history with images the server has refused."""
    is_blind: bool = False

    async def chunks(self, *forms: Json) -> AsyncGenerator[Json, None]:
        """`forms` are one request, as `placings` has it. Closing the generator aborts it."""
        import openai

        for index in range(min(self.refused, len(forms) - 1), len(forms)):
            try:
                stream = await self._open(forms[index])
                break
            except openai.APIStatusError as error:
                is_too_long = error.code == "context_length_exceeded"
                if is_too_long or error.status_code not in _REFUSALS or index == len(forms) - 1:
                    raise
                self.refused = index + 1
        left_out = stream.response.headers.get_list("x-toolwire-left-out", split_commas=True)
        if not self.is_blind and ("image" in left_out or 0 < index == len(forms) - 1):
            self.is_blind = True
            log.warning("The model does not see a tool's image; it gets a note in its place.")
        async with stream:
            async for chunk in stream:
                yield chunk.to_dict(warnings=False)

    async def context_length(self) -> int | None:
        """vLLM and toolwire state it by one name, OpenRouter by another, and others not at all."""
        listed = [model.to_dict(warnings=False) for model in await _models(self.client)]
        own = [model for model in listed if model.get("id") == self.model] or listed
        lengths = [model.get("max_model_len") or model.get("context_length") for model in own]
        is_known = lengths and type(lengths[0]) is int and lengths.count(lengths[0]) == len(lengths)
        return lengths[0] if is_known else None

    async def _open(self, request: Json) -> Any:
        if log.isEnabledFor(logging.DEBUG):
            log.debug("request %s", _IMAGE_DATA.sub(r"\1…", as_text(request)))
        return await self.client.chat.completions.create(
            model=self.model, messages=[], stream=True, extra_body=request
        )


async def _models(client: "AsyncOpenAI") -> list[Any]:
    try:
        return (await client.models.list()).data or []
    except AttributeError:  # What the SDK raises for a page that is not JSON.
        raise ValueError("this is not an OpenAI-compatible API") from None


async def _served_model(client: "AsyncOpenAI") -> str:
    models = [model for model in await _models(client) if not getattr(model, "parent", None)]
    # An adapter has a `parent`. vLLM lists a model under each of its names, with the same `root`.
    if len({getattr(model, "root", None) or model.id for model in models}) != 1:
        served = shorten(", ".join(model.id for model in models), 500) or "none"
        raise ToolError("no_model", f"Name a model. The server has: {served}")
    return str(models[0].id)
