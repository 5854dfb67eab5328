"""The LoRA adapters of a launched engine. The launcher keeps them, so all front ends agree."""

import itertools
import shutil
import tempfile
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Protocol

from toolwire.models.request.errors import NotFoundError, RequestError, first_line
from toolwire.models.request.request import Adapter

GRACE_SECONDS = 3600
"""For so long, requests that began with an adapter can go on after it was unloaded."""


class AdapterHost(Protocol):
    takes_adapters: bool
    is_local: bool
    """Whether every worker runs on this machine."""

    def add_adapter(self, adapter: Adapter) -> None:
        """Load it on every worker, or raise."""

    def remove_adapter(self, adapter: Adapter) -> None: ...


class AdapterShelf:
    def __init__(self, host: AdapterHost) -> None:
        self._host, self._ids, self._lock = host, itertools.count(1), threading.Lock()
        self._copies: dict[int, tempfile.TemporaryDirectory[str]] = {}
        self.listed: Mapping[str, Adapter] | None = None

    def load(self, name: str, path: str, replaces: bool = False, is_3d: bool = False) -> None:
        if not self._host.takes_adapters:
            raise RequestError("adapters need a server that was started with --enable-lora")
        with self._lock:
            listed = self.listed or {}
            if name in listed and not replaces:
                message = f"the adapter {name!r:.200} is loaded; set load_inplace to replace it"
                raise RequestError(message, "lora_name")
            adapter = Adapter(name, next(self._ids), path, is_3d)
            try:
                adapter = self._with_own_files(adapter)
                self._host.add_adapter(adapter)
            except Exception as error:
                self._drop(adapter)
                kind = NotFoundError if isinstance(error, FileNotFoundError) else RequestError
                cause = first_line(error).replace(adapter.path, path)[:500]
                message = f"the adapter {name!r:.200} cannot be loaded: {cause}"
                raise kind(message, "lora_path") from None
            self.listed = {**listed, name: adapter}
            if name in listed:
                self._retire(listed[name])

    def unload(self, name: str) -> None:
        with self._lock:
            listed = dict(self.listed or {})
            if name not in listed:
                raise NotFoundError(f"there is no adapter {name!r:.200}", "lora_name")
            self._retire(listed.pop(name))
            self.listed = listed

    def close(self) -> None:
        for copy in [*self._copies.values()]:
            copy.cleanup()

    def _with_own_files(self, adapter: Adapter) -> Adapter:
        """vLLM reads an evicted adapter again inside a step, and ends if the files have changed."""
        folder = Path(adapter.path).expanduser()
        is_hub_id = adapter.path.count("/") == 1 and adapter.path[0] not in "./~"
        if not self._host.is_local or (is_hub_id and not folder.exists()):
            return adapter
        if not folder.is_dir():
            raise FileNotFoundError(f"there is no folder {adapter.path}")
        copy = self._copies[adapter.id] = tempfile.TemporaryDirectory(prefix="toolwire-adapter-")
        for file in folder.glob("adapter_*.*"):
            shutil.copy(file, copy.name)
        return adapter._replace(path=copy.name)

    def _retire(self, adapter: Adapter) -> None:
        timer = threading.Timer(GRACE_SECONDS, self._drop, [adapter])
        timer.daemon = True
        timer.start()

    def _drop(self, adapter: Adapter) -> None:
        self._host.remove_adapter(adapter)
        if copy := self._copies.pop(adapter.id, None):
            copy.cleanup()
