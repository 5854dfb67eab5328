"""An OpenAI-compatible server, reached through the `openai` SDK."""

import logging
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from toolwire.agent.calls import Json, ToolError, as_text, shorten

if TYPE_CHECKING:  # The SDK takes a second to import, so only a run does that.
    from openai import AsyncOpenAI

LOCAL_URL = "http://127.0.0.1:8000/v1"
CONNECT_SECONDS = 10
log = logging.getLogger("toolwire.agent")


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

    async def chunks(self, request: Json) -> AsyncGenerator[Json, None]:
        """Closing the generator closes the connection, which aborts the request."""
        log.debug("request %s", as_text(request))
        stream = await self.client.chat.completions.create(
            model=self.model, messages=[], stream=True, extra_body=request
        )
        async with stream:
            async for chunk in stream:
                yield chunk.to_dict(warnings=False)


async def _served_model(client: "AsyncOpenAI") -> str:
    try:
        models = (await client.models.list()).data or []
    except AttributeError:  # What the SDK raises for a page that is not JSON.
        raise ValueError("this is not an OpenAI-compatible API") from None
    # vLLM lists one model under each of its names, all with the same `root`.
    if len({getattr(model, "root", None) or model.id for model in models}) != 1:
        served = shorten(", ".join(model.id for model in models), 500) or "none"
        raise ToolError("no_model", f"Name a model. The server has: {served}")
    return models[0].id
