"""Put the routes together."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import fields
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any

from fastapi import FastAPI
from fastapi.middleware.cors import CORSMiddleware
from starlette.exceptions import HTTPException

from toolwire.models.catalog import Catalog
from toolwire.models.entry import Entry
from toolwire.models.lists.checks import Listed
from toolwire.models.lists.running import catalog_of, checked, keeping
from toolwire.models.opening import open_model
from toolwire.models.options import ModelOptions
from toolwire.models.peers import ALONE, Peers
from toolwire.models.request.errors import RequestError
from toolwire.models.served import Served
from toolwire.server.console.figures import Figures
from toolwire.server.console.layer import ConsoleLayer
from toolwire.server.departures import HEADERS
from toolwire.server.errors import error_response
from toolwire.server.exchange import Exchange
from toolwire.server.guards.gate import Gate
from toolwire.server.routes import (
    adapters,
    conversations,
    dialects,
    listing,
    pooling,
    status,
    stored_responses,
    vllm_extras,
)
from toolwire.server.routes.wrong_paths import refuse_wrong_path
from toolwire.server.runtime.inheritance import Inheritance
from toolwire.server.runtime.reports import report
from toolwire.server.runtime.service import Service
from toolwire.server.settings import Settings
from toolwire.server.turns.mcp.sessions import Sessions


def create_app(model: str | Sequence[Mapping[str, Any]], **options: Any) -> FastAPI:
    """An ASGI app that serves a hub id or a folder. The weights load when the app starts.

    The options are the fields of `Settings` and of `ModelOptions`. For several models, give a list
    of mappings, each with its `model` and the options in which it differs.
    """
    own = {field.name for field in fields(Settings)} & options.keys()
    settings = Settings(**{name: options.pop(name) for name in own})
    if not isinstance(model, str | PathLike):
        return _app_of_list(model, options, settings)
    opened = open_model(model, ModelOptions(**options))
    try:
        return app_for(lambda: opened, opened.options, settings)
    except BaseException:
        opened.engine.close()
        raise


def _app_of_list(
    entries: Sequence[Mapping[str, Any]], shared: Mapping[str, Any], settings: Settings
) -> FastAPI:
    if not (entries and all(isinstance(entry, Mapping) and "model" in entry for entry in entries)):
        raise ValueError("a list of models takes mappings, each with its `model`")
    merged = [{**shared, **entry} for entry in entries]
    models = checked([Listed(str(each.pop("model")), ModelOptions(**each)) for each in merged])
    folder = tempfile.TemporaryDirectory(prefix="toolwire-")
    app = app_of(catalog_of(models, Path(folder.name)), settings)
    serving = app.router.lifespan_context

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        with folder, keeping(models, Path(folder.name)):
            async with serving(app):
                yield

    app.router.lifespan_context = lifespan
    return app


def app_for(
    opening: Callable[[], Served], options: ModelOptions, settings: Settings, peers: Peers = ALONE
) -> FastAPI:
    """`opening` runs in the background when the app starts."""
    return app_of(Catalog(Entry(opening, options)), settings, peers)


def app_of(catalog: Catalog, settings: Settings, peers: Peers = ALONE) -> FastAPI:
    service = Service(catalog, settings, peers)
    figures, inheritance = Figures(service), Inheritance(service.keys, service.responses.access)

    def ended(exchange: Exchange) -> None:
        report(exchange)
        figures.count(exchange)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        service.start()
        sharing = asyncio.create_task(figures.share())
        inheriting = asyncio.create_task(inheritance.follow())
        try:
            with service.keys.following(catalog.names):
                yield
        finally:
            sharing.cancel()
            inheriting.cancel()
            service.stop()
            await app.state.mcp_sessions.close()

    app = _App(
        title="toolwire",
        version=version("toolwire"),
        lifespan=lifespan,
        root_path=settings.root_path.rstrip("/"),
        openapi_url=None if settings.disable_fastapi_docs else "/openapi.json",
        docs_url=None,
        redoc_url=None,
    )
    app.state.service, app.state.mcp_sessions = service, Sessions(settings)
    for router in (
        dialects.router,
        stored_responses.router,
        conversations.router,
        pooling.router,
        listing.router,
        adapters.router,
    ):
        app.include_router(router, prefix="/v1")
        app.include_router(router, include_in_schema=False)
    app.add_api_route("/v2/rerank", pooling.rerank, methods=["POST"], include_in_schema=False)
    app.include_router(status.router)
    app.include_router(vllm_extras.router_for(settings))
    app.router.default = refuse_wrong_path
    for kind in RequestError, HTTPException:
        app.add_exception_handler(kind, error_response)
    app.add_middleware(Gate, settings, service.access, service.requests, inheritance.welcome, ended)
    if settings.allowed_origins:
        # Outside the gate: a preflight carries no key, and a page has to read refusals too.
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.allowed_origins,
            allow_methods=settings.allowed_methods,
            allow_headers=settings.allowed_headers,
            allow_credentials=settings.allow_credentials,
            expose_headers=["X-Request-Id", "Request-Id", "Retry-After", *HEADERS.values()],
        )
    if not settings.disable_console:
        app.add_middleware(ConsoleLayer, service, figures)
    return app


class _App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """Move the parts of each body, as `documented` lists them, to where they are looked up."""
        document = super().openapi()
        parts = document.setdefault("components", {}).setdefault("schemas", {})
        for operations in document["paths"].values():
            for operation in operations.values():
                for content in operation.get("requestBody", {}).get("content", {}).values():
                    parts |= content["schema"].pop("$defs", {})
        return document
