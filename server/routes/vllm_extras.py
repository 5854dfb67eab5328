"""Two routes of vLLM's that its flags turn on."""

from fastapi import APIRouter, Request, Response

from toolwire.models.prompt.template import JinjaTemplate
from toolwire.server.runtime.service import catalog_of, service_of
from toolwire.server.settings import Settings
from toolwire.server.wire import json_response


def router_for(settings: Settings) -> APIRouter:
    router = APIRouter()
    if settings.enable_server_load_tracking:
        router.add_api_route("/load", load)
    if settings.enable_tokenizer_info_endpoint:
        router.add_api_route("/tokenizer_info", tokenizer_info)
    return router


async def load(http: Request) -> Response:
    """The requests that run or wait in all front ends, apart from this one."""
    return json_response({"server_load": service_of(http).requests.in_all - 1})


def tokenizer_info(http: Request, model: str | None = None) -> Response:
    """The tokenizer's special tokens, and the chat template in use if that is in Jinja."""
    served = catalog_of(http).called(model)
    tokenizer, template = served.vocabulary.tokenizer, served.template
    info = {"tokenizer_class": type(tokenizer).__name__, **tokenizer.special_tokens_map}
    if isinstance(template, JinjaTemplate):
        info["chat_template"] = template.source
    return json_response(info | {"model_max_length": served.max_length})
