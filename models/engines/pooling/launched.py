"""The front end's side of an embedder or reranker behind a launcher."""

from collections.abc import Sequence

from toolwire.models.engines.launcher.link import LaunchedEngine, Link, while_loading
from toolwire.models.engines.pooling.base import PoolerFacts, Rows
from toolwire.models.request.pooling import Input


class LaunchedPooler(LaunchedEngine):
    def __init__(self, link: Link, timeout: float) -> None:
        super().__init__(link, timeout)
        self.name, self.reason = while_loading(link, "choice")

    def load(self) -> PoolerFacts:
        facts: PoolerFacts = while_loading(self._link, "load")
        self.watch(1, lambda: None)  # Each call has a time limit of its own.
        return facts

    def pool(self, inputs: Sequence[Input]) -> Rows:
        rows: Rows = self._call("pool", inputs)
        return rows
