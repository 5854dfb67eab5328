"""The LoRA adapters of a launched engine. The launcher keeps them, so all front ends agree."""

import pickle
import shutil
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from toolwire.models.request.errors import NotFoundError, RequestError, first_line
from toolwire.models.request.request import Adapter

GRACE_SECONDS = 3600
"""For so long, requests that began with an adapter can go on after it was unloaded."""
_FILE, _COPIES = "adapters", "adapter-copies"


class AdapterHost(Protocol):
    takes_adapters: bool
    is_local: bool
    """Whether every worker runs on this machine."""

    def add_adapter(self, adapter: Adapter) -> None:
        """Load it on every worker, or raise."""

    def remove_adapter(self, adapter: Adapter) -> None: ...


def listed_in(folder: Path) -> Mapping[str, Adapter] | None:
    """None until there has been one. A file answers even while its launcher does not."""
    return _saved(folder)[0]


def _saved(folder: Path) -> tuple[Mapping[str, Adapter] | None, int]:
    """With the last id that was given. An id must never stand for other weights."""
    with suppress(FileNotFoundError):
        listed, last_id = pickle.loads((folder / _FILE).read_bytes())
        return listed, last_id
    return None, 0


class AdapterShelf:
    def __init__(self, host: AdapterHost, folder: Path) -> None:
        self._host, self._folder, self._lock = host, folder, threading.Lock()
        self.listed, self._last_id = _saved(folder)

    def fill(self, given: Sequence[tuple[str, str]]) -> None:
        """With those that an earlier launcher had, or else with the operator's."""
        if self.listed is not None:
            for adapter in self.listed.values():
                self._host.add_adapter(adapter)
        elif given:
            for name, path in given:
                self._add(name, path, False, False)
            self._save()

    def load(self, name: str, path: str, replaces: bool = False, is_3d: bool = False) -> None:
        with self._lock:
            self._add(name, path, replaces, is_3d)
            self._save()

    def unload(self, name: str) -> None:
        with self._lock:
            listed = dict(self.listed or {})
            if name not in listed:
                raise NotFoundError(f"there is no adapter {name!r:.200}", "lora_name")
            self._retire(listed.pop(name))
            self.listed = listed
            self._save()

    def close(self) -> None:
        shutil.rmtree(self._folder / _COPIES, ignore_errors=True)

    def _add(self, name: str, path: str, replaces: bool, is_3d: bool) -> None:
        if not self._host.takes_adapters:
            raise RequestError("adapters need a server that was started with --enable-lora")
        listed = self.listed or {}
        if name in listed and not replaces:
            message = f"the adapter {name!r:.200} is loaded; set load_inplace to replace it"
            raise RequestError(message, "lora_name")
        self._last_id += 1
        adapter = Adapter(name, self._last_id, path, is_3d)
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

    def _save(self) -> None:
        draft = self._folder / f"{_FILE}.draft"
        draft.write_bytes(pickle.dumps((self.listed, self._last_id)))
        draft.replace(self._folder / _FILE)

    def _copy_of(self, adapter: Adapter) -> Path:
        return self._folder / _COPIES / str(adapter.id)

    def _with_own_files(self, adapter: Adapter) -> Adapter:
        """vLLM reads an evicted adapter again inside a step, and ends if the files have changed."""
        folder = Path(adapter.path).expanduser()
        is_hub_id = adapter.path.count("/") == 1 and adapter.path[0] not in "./~"
        if not self._host.is_local or (is_hub_id and not folder.exists()):
            return adapter
        if not folder.is_dir():
            raise FileNotFoundError(f"there is no folder {adapter.path}")
        (copy := self._copy_of(adapter)).mkdir(parents=True, exist_ok=True)
        for file in folder.glob("adapter_*.*"):
            shutil.copy(file, copy)
        return adapter._replace(path=str(copy))

    def _retire(self, adapter: Adapter) -> None:
        timer = threading.Timer(GRACE_SECONDS, self._drop, [adapter])
        timer.daemon = True
        timer.start()

    def _drop(self, adapter: Adapter) -> None:
        self._host.remove_adapter(adapter)
        shutil.rmtree(self._copy_of(adapter), ignore_errors=True)
