"""vLLM's routes that load and unload LoRA adapters."""

import logging

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from pydantic import Field

from toolwire.models.chat import Model
from toolwire.models.request.errors import RequestError
from toolwire.server.dialects.shared.body import Body, documented
from toolwire.server.errors import Refusal
from toolwire.server.exchange import exchange_of
from toolwire.server.runtime.service import service_of
from toolwire.server.turns import pipeline

logger = logging.getLogger(__name__)
router = APIRouter()


class _AdapterRequest(Body):
    lora_name: str = Field(min_length=1, max_length=256)
    model: str | None = None
    """Of several models, the one that it adapts."""


class UnloadAdapterRequest(_AdapterRequest):
    def model_post_init(self, _: object) -> None:
        self.model = self.model or self.lora_name  # An adapter's name leads to its model.


class LoadAdapterRequest(_AdapterRequest):
    lora_path: str = Field(min_length=1, max_length=4096)
    load_inplace: bool = False
    is_3d_lora_weight: bool = False


@router.post("/load_lora_adapter", openapi_extra=documented(LoadAdapterRequest))
async def load_adapter(http: Request) -> Response:
    def load(body: LoadAdapterRequest, model: Model, _: object) -> Response:
        name = body.lora_name
        for entry in service_of(http).catalog.entries:
            is_own = entry.name == model.base_name
            if name in entry.names or (not is_own and name in (entry.adapters() or ())):
                whose = "the model itself" if is_own else "another model or its adapter"
                raise RequestError(f"{name!r} is the name of {whose}", "lora_name")
        path, is_3d = body.lora_path, body.is_3d_lora_weight
        model.adapting().load_adapter(name, path, body.load_inplace, is_3d)
        logger.info("Loaded the adapter %r from %r", name, body.lora_path)
        return PlainTextResponse(f"Success: LoRA adapter '{name}' added successfully.")

    _check_allowed(http)
    return await pipeline.answer(http, LoadAdapterRequest, load)


@router.post("/unload_lora_adapter", openapi_extra=documented(UnloadAdapterRequest))
async def unload_adapter(http: Request) -> Response:
    def unload(body: UnloadAdapterRequest, model: Model, _: object) -> Response:
        model.adapting().unload_adapter(body.lora_name)
        logger.info("Unloaded the adapter %r", body.lora_name)
        return PlainTextResponse(f"Success: LoRA adapter '{body.lora_name}' removed successfully.")

    _check_allowed(http)
    return await pipeline.answer(http, UnloadAdapterRequest, unload)


def _check_allowed(http: Request) -> None:
    if not service_of(http).settings.runtime_adapters:
        raise Refusal(404, "this route needs a server with VLLM_ALLOW_RUNTIME_LORA_UPDATING=1")
    if not exchange_of(http.scope).holder.admin:
        message = "only a key with `admin: true` in --api-keys-file may load and unload adapters"
        raise Refusal(403, message, code="admin_required")
