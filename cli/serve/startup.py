"""Say what the server is doing until it is ready, and then how to reach it."""

import argparse
import json
import logging
import shlex
import socket
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from typing import TYPE_CHECKING

from toolwire.cli.serve.listener import root_url
from toolwire.models.checkpoint.hub_files import Weights, read_source_flags
from toolwire.models.keyed_threads import current_model, in_background
from toolwire.server.settings import Settings

if TYPE_CHECKING:
    from toolwire.models.entry import Entry
    from toolwire.models.served import Ability
    from toolwire.server.runtime.service import Service

logger = logging.getLogger(__name__)

_LOOK_SECONDS = 0.1
_SECONDS_BETWEEN_LINES = {"downloading": 5, "starting": 15, "loading": 15}
_HELLO = {"messages": [{"role": "user", "content": "Hello."}], "max_tokens": 100}
_TRIALS: dict["Ability", tuple[str, object]] = {
    "generate": ("chat/completions", _HELLO),
    "embed": ("embeddings", {"input": "Hello."}),
    "rerank": ("rerank", {"query": "A greeting", "documents": ["Goodbye.", "Hello."]}),
}


def follow(service: "Service", lines: Callable[["Ability"], Iterable[str]]) -> None:
    """Runs on a thread of its own. Of several front ends, the first speaks for all."""
    peers, entries = service.peers, service.catalog.entries
    for thread in [in_background(_follow_load, entry, not peers.index) for entry in entries]:
        thread.join()
    while not (service.loaded and (not peers.folder or peers.is_ready())):
        if service.failure:
            return
        time.sleep(_LOOK_SECONDS)
    abilities = [each for each in _TRIALS if any(entry.can(each) for entry in entries)]
    for line in () if peers.index else lines(abilities[0]):
        logger.info("%s", line)


def _follow_load(entry: "Entry", speaks: bool) -> None:
    """Until its first try is over."""
    loading, options = entry.loading, entry.options
    current_model.set(entry.name if entry.runs else "")
    loading.note("starting")
    weights: Future[Weights] = Future()
    if not options.engine_urls:  # The hub may be slow to answer.
        source, _ = read_source_flags(options.engine_flags)
        in_background(lambda: weights.set_result(Weights(entry.source, source)))
    said = loading.now()
    while entry.state == "loading":
        if entry.opened and weights.done():
            done, total = weights.result().arrived(), weights.result().total
            loading.note("downloading", done, total) if done < total else loading.note("loading")
        elif entry.opened:
            loading.note("loading")
        now = loading.now()
        is_due = now.seconds - said.seconds >= _SECONDS_BETWEEN_LINES[now.stage]
        if speaks and (is_due or now.stage != said.stage):
            logger.info("%s, %.0f s so far", said := now, now.seconds)
        time.sleep(_LOOK_SECONDS)
    if entry.is_loaded:
        loading.note("ready")


def ways_in(
    flags: argparse.Namespace,
    settings: Settings,
    listener: socket.socket,
    ability: "Ability" = "generate",
) -> Iterator[str]:
    root, curl = root_url(listener, bool(flags.ssl_certfile)), ["curl"]
    if flags.uds:
        yield f"API:      unix:{flags.uds}"
        curl += ["--unix-socket", str(flags.uds)]
    else:
        yield f"API:      {root}/v1"
        if not settings.disable_console:
            yield f"Console:  {root}{settings.root_path.rstrip('/')}/console"
    path, body = _TRIALS[ability]
    curl += [f"{root}/v1/{path}", "-H", "Content-Type: application/json", "-d", json.dumps(body)]
    key = ' -H "Authorization: Bearer $KEY"' if settings.has_keys else ""
    yield f"Try it:   {shlex.join(curl)}{key}"
