"""How the routes are guarded. Each field is a keyword of `create_app`, and a flag."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any

HOST_NAME = re.compile(r"\*|[\w.-]+")
_HOST_AND_PORT = re.compile(r"(?:([\w.-]+)|\[([\da-f:.]+)])(?::(\d{1,5}))?")


def _limit(default: int, counts: str) -> Any:
    return field(default=default, metadata={"help": counts})


def _keys_in_environment() -> list[str]:
    own, vllm = (os.environ.get(name, "") for name in ("TOOLWIRE_API_KEY", "VLLM_API_KEY"))
    return own.split() or [key for key in [vllm.strip()] if key]


def _adapter_routes_in_environment() -> bool:
    return os.environ.get("VLLM_ALLOW_RUNTIME_LORA_UPDATING", "").strip().lower() in ("1", "true")


@dataclass(frozen=True, kw_only=True)
class Limits:
    max_body_mb: int = _limit(32, "MiB in one body")
    max_nesting: int = _limit(200, "levels of objects and arrays")
    max_json_values: int = _limit(2_000_000, "values in one body; an object or array counts ten")
    max_messages: int = _limit(20_000, "messages or input items")
    max_tools: int = _limit(2048, "tools")
    max_choices: int = _limit(128, "n, times the number of prompts")
    max_stops: int = _limit(128, "stop strings")
    max_stop_length: int = _limit(1024, "characters in one stop string")
    max_tool_rounds: int = _limit(
        32, "generations in one reply, between which the server runs tools"
    )
    tool_timeout: int = _limit(120, "seconds for one call that the server runs")
    max_open_requests: int = _limit(4096, "requests that run or wait")
    max_open_body_mb: int = _limit(1024, "MiB in the bodies of all open requests")


@dataclass(frozen=True, kw_only=True)
class Settings(Limits):
    api_keys: Sequence[str] = field(default_factory=_keys_in_environment, repr=False)
    api_keys_file: str | os.PathLike[str] | None = None
    allowed_hosts: Sequence[str] = ()
    allowed_origins: Sequence[str] = ()
    allowed_methods: Sequence[str] = ("*",)
    allowed_headers: Sequence[str] = ("*",)
    allow_credentials: bool = False
    root_path: str = ""
    disable_fastapi_docs: bool = False
    enable_force_include_usage: bool = False
    enable_server_load_tracking: bool = False
    enable_tokenizer_info_endpoint: bool = False
    sse_keep_alive_interval: float = 5.0
    enable_log_requests: bool = False
    max_log_len: int | None = None
    allowed_mcp_hosts: Sequence[str] = ()
    web_search_url: str | None = field(default=None, repr=False)
    store: str | None = field(default=None, repr=False)
    store_expiry: int = 30 * 24 * 3600
    store_max_mb: int = 256
    record_requests: int = 0
    record_max_mb: int = 256
    disable_console: bool = False
    runtime_adapters: bool = field(default_factory=_adapter_routes_in_environment)
    """Whether clients may load and unload adapters. As in vLLM, it has a variable and no flag."""

    @property
    def has_keys(self) -> bool:
        return bool(self.api_keys or self.api_keys_file)

    @property
    def is_shared(self) -> bool:
        """Whether several keys may be in use, now or after the file has changed."""
        return bool(len(self.api_keys) > 1 or self.api_keys_file)

    def __post_init__(self) -> None:
        for each in fields(self):
            if each.type == Sequence[str] and isinstance(getattr(self, each.name), str):
                raise ValueError(f"{each.name} takes a list of strings")
        if wrong := [name for name in self.allowed_hosts if not HOST_NAME.fullmatch(name)]:
            raise ValueError(f"allowed_hosts takes whole host names or *, not {wrong[0]!r}")
        if not all(key and key == key.strip() for key in self.api_keys):
            raise ValueError("an API key must not be empty, nor begin or end with a space")
        for host in self.allowed_mcp_hosts:
            host_and_port(host)
        if self.web_search_url and not re.match(r"https?://[^/\s]", self.web_search_url):
            raise ValueError("--web-search-url takes a SearXNG's address, as in http://HOST:PORT")
        if self.api_keys_file == "":
            raise ValueError("api_keys_file must not be empty")
        if self.record_requests < 0 or self.record_max_mb < 1:
            raise ValueError("record_requests must be at least 0, and record_max_mb at least 1")
        if self.record_requests and self.disable_console:
            raise ValueError("--record-requests needs the console; leave out --disable-console")
        for name in ("store_max_mb", *(limit.name for limit in fields(Limits))):
            if getattr(self, name) < 1:
                raise ValueError(f"{name} must be at least 1")


def host_and_port(given: str) -> tuple[str, int | None]:
    if not (parts := _HOST_AND_PORT.fullmatch(given.lower())) or int(parts[3] or 0) >> 16:
        raise ValueError(f"--allowed-mcp-hosts takes HOST, HOST:PORT or [IPV6]:PORT, not {given!r}")
    return parts[1] or parts[2], int(parts[3]) if parts[3] else None


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")
