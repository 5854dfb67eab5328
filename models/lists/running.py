"""Run a list of models. One process keeps their engines, and each front end has a catalog of them.

Each model has a folder of its own, for its launcher's socket and all that front ends share of it.
"""

import subprocess
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from toolwire.models.checkpoint.recipe import recipe_of
from toolwire.models.engines.launcher.link import Launcher, Link
from toolwire.models.engines.launcher.runs import Runs
from toolwire.models.engines.pooling.defaults import pooling_flags
from toolwire.models.engines.remote.child import running_child, through_child
from toolwire.models.lists.checks import Listed, check_names
from toolwire.models.lists.gpus import needs_of, placed
from toolwire.models.lists.keeper import Keeper, Start
from toolwire.models.options import ModelOptions
from toolwire.models.peers import ALONE, Journal, Peers

if TYPE_CHECKING:
    from toolwire.models.catalog import Catalog

_HAS_CHILD = "has-child"


def checked(models: Sequence[Listed]) -> list[Listed]:
    """As they will run. Raises ListError."""
    check_names(models)
    return [Listed(source, replace(options, restarts=True)) for source, options in placed(models)]


@contextmanager
def keeping(
    models: Sequence[Listed],
    folder: Path,
    peers: Peers = ALONE,
    needs_child: Callable[[ModelOptions], bool] = lambda _: False,
) -> Iterator[None]:
    """`needs_child` tells whether a model's vLLM is to run as `vllm serve`."""
    gpus: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
    keepers = []
    try:
        for index, (model, need) in enumerate(zip(models, needs_of(models), strict=True)):
            (own := folder / str(index)).mkdir()
            Journal.create(own)
            start = _start(model, own, peers, needs_child)
            locks = [gpus[gpu] for gpu in sorted(need.gpus)]
            keepers.append(Keeper(model.name, start, Runs(own), locks))
        yield
    finally:
        for keeper in keepers:
            keeper.stop()
        for keeper in keepers:
            keeper.wait()


def catalog_of(models: Sequence[Listed], folder: Path, peers: Peers = ALONE) -> "Catalog":
    from toolwire.models.catalog import Catalog  # These take a while.
    from toolwire.models.entry import Entry
    from toolwire.models.opening import open_model

    entries = []
    for index, (source, options) in enumerate(models):
        own = folder / str(index)
        if (own / _HAS_CHILD).exists():
            options = through_child(options, own)
        link = None if options.engine_urls else Link(own, options.restart_wait)
        sharing = replace(peers, folder=own) if peers.folder else peers
        opening = partial(open_model, source, options, sharing, link)
        entries.append(Entry(opening, options, source, Runs(own)))
    return Catalog(*entries)


def _start(
    model: Listed, folder: Path, peers: Peers, needs_child: Callable[[ModelOptions], bool]
) -> Start:
    @contextmanager
    def launch() -> Iterator[subprocess.Popen[bytes]]:
        with closing(Launcher(*model, replace(peers, folder=folder))) as launcher:
            yield launcher.process

    def run_child() -> AbstractContextManager[subprocess.Popen[bytes]]:
        source, options = model
        if options.inherited and (recipe := recipe_of(source, options.engine_flags)):
            flags = pooling_flags(recipe, options.engine_flags, options.inherited, on_vllm=True)
            options = replace(options, engine_flags=flags)
        return running_child(source, options, folder)

    if model.options.engine_urls:
        return nullcontext
    if not needs_child(model.options):
        return launch
    (folder / _HAS_CHILD).touch()
    return run_child
