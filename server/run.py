"""Run the app under uvicorn until it is told to stop or cannot go on."""

import socket

import uvicorn
from fastapi import FastAPI

from toolwire.models.errors import LoadError
from toolwire.server.service import Service


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, service: Service) -> None:
        super().__init__(config)
        self._service = service

    async def on_tick(self, counter: int) -> bool:
        return await super().on_tick(counter) or bool(self._service.failure)


def run(app: FastAPI, listener: socket.socket) -> None:
    service: Service = app.state.service
    config = uvicorn.Config(app, log_config=None, log_level="warning", access_log=False)
    _Server(config, service).run([listener])
    if failure := service.failure:
        raise LoadError(failure)
