"""Put the routes together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from starlette.exceptions import HTTPException

from toolwire.models.errors import RequestError
from toolwire.models.model import Model
from toolwire.models.options import ModelOptions
from toolwire.server import status
from toolwire.server.api import ROUTERS
from toolwire.server.errors import error_response
from toolwire.server.service import Service


def create_app(model: str, **options: Any) -> FastAPI:
    """An ASGI app that serves a hub id or a folder. The weights load when the app starts."""
    service = Service(Model(model, ModelOptions(**options)))

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        service.start()
        try:
            yield
        finally:
            service.stop()

    app = FastAPI(
        title="toolwire",
        version=version("toolwire"),
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
    )
    app.state.service = service
    for router in ROUTERS:
        app.include_router(router, prefix="/v1")
        app.include_router(router, include_in_schema=False)
    app.include_router(status.router)
    for kind in RequestError, HTTPException, Exception:
        app.add_exception_handler(kind, error_response)
    return app
