"""Have `vllm serve` pool, through its public routes."""

import base64
import logging
import re
import secrets
import ssl
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress

import httpx2
import numpy
import orjson

from toolwire.models.checkpoint.recipe import Recipe
from toolwire.models.encoding.pooled import SAMPLE, PooledEncoder
from toolwire.models.engines.base import Health
from toolwire.models.engines.pooling.base import PoolerFacts, Rows
from toolwire.models.engines.presence import presence
from toolwire.models.engines.remote.flags import given_flags, server_key, server_urls
from toolwire.models.engines.remote.identity import Card, Identity
from toolwire.models.engines.remote.probes import ServerProbe
from toolwire.models.engines.remote.protocol import refusal
from toolwire.models.keyed_threads import in_background
from toolwire.models.options import ModelOptions
from toolwire.models.request.conversation import Json
from toolwire.models.request.errors import (
    EngineError,
    EngineUnavailableError,
    LoadError,
    RequestError,
    UnavailableError,
    first_line,
)
from toolwire.models.request.pooling import Input
from toolwire.models.vocabulary import Vocabulary

logger = logging.getLogger(__name__)

_BATCH_TOKENS, _BATCHES_A_SERVER = 8192, 3
_CONNECT_SECONDS, _CHECK_SECONDS, _LOOK_SECONDS = 5, 30, 1


class ServedPooler:
    name = "remote"

    def __init__(
        self,
        recipe: Recipe,
        encoder: PooledEncoder,
        options: ModelOptions,
        has_lost_child: Callable[[], bool],
    ) -> None:
        self._recipe, self._encoder, self._options = recipe, encoder, options
        self._urls, key = server_urls(options.engine_urls), server_key(options)
        limits = httpx2.Limits(max_connections=None, max_keepalive_connections=0)
        self._client = httpx2.Client(
            headers={"Authorization": f"Bearer {key}"} if key else {},
            trust_env=False,
            timeout=httpx2.Timeout(_CHECK_SECONDS, connect=_CONNECT_SECONDS),
            transport=httpx2.HTTPTransport(
                ssl.create_default_context(), limits=limits, uds=options.engine_socket
            ),
        )
        self._identity = Identity(recipe.name, options.served_model_names, options.engine_models)
        self._vocabulary, self._has_lost_child = Vocabulary(encoder.tokenizer), has_lost_child
        self._up: dict[str, Card] = {}
        self._complaints: dict[str, str] = {}
        self._busy: Counter[str] = Counter()
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._max_length = self._width = 0

    def load(self) -> PoolerFacts:
        while True:
            for url in self._urls:
                self._check(url)
            if self._up:
                break
            if self._has_lost_child() or self._closed.wait(_LOOK_SECONDS):
                raise LoadError("`vllm serve` has ended; the log has the cause")
        lengths = [card.max_length for card in self._up.values()]
        if not any(given_flags(self._options.engine_flags, "--max-model-len")):
            lengths.append(self._encoder.max_length)
        self._max_length = min(lengths)
        for url in self._urls:
            in_background(self._watch, url)
        at_once = _BATCHES_A_SERVER * len(self._urls)
        return PoolerFacts(self._max_length, self._width, _BATCH_TOKENS, at_once)

    def pool(self, inputs: Sequence[Input]) -> Rows:
        """On the least busy server, or on the next if that one fails."""
        failure: RequestError = EngineUnavailableError("no vLLM server is up")
        for url, card in sorted(self._up.copy().items(), key=lambda up: self._busy[up[0]]):
            with self._lock:
                self._busy[url] += 1
            try:
                return self._ask(url, card, inputs)
            except httpx2.HTTPError as error:
                self._pass_over(url, f"{url} is down ({first_line(error)})")
                failure = EngineUnavailableError("the connection to vLLM failed")
            except (EngineError, UnavailableError) as error:
                self._look_at(url)  # A dead engine answers 500, but so may one odd input.
                failure = error if url in self._up else EngineUnavailableError("vLLM is down")
            finally:
                with self._lock:
                    self._busy[url] -= 1
        raise failure

    def health(self) -> Health:
        return "dead" if self._has_lost_child() else "ready" if self._up else "unreachable"

    def metrics(self) -> bytes:
        """Other servers export their own. Nobody else can reach a child."""
        if not self._options.engine_socket:
            return presence("url", {url: url in self._up for url in self._urls})
        with suppress(httpx2.HTTPError):
            reply = self._client.get(f"{self._urls[0]}/metrics", timeout=_CONNECT_SECONDS)
            return b"".join(re.findall(rb"(?m)^(?:# \w+ )?vllm:.*\n", reply.content))
        return b""

    def close(self) -> None:
        self._closed.set()

    def _ask(self, url: str, card: Card, inputs: Sequence[Input]) -> Rows:
        # No salt is used twice, so the time of a reply tells nothing of another key's texts.
        body: Json = {"model": card.name, "use_activation": False}
        body["cache_salt"] = secrets.token_urlsafe()
        if inputs[0].types:
            path, field = "/score", "score"
            # With an empty document, vLLM's tokenizer would make no pair.
            pairs = ([text or " " for text in each.texts] for each in inputs)
            body["text_1"], body["text_2"] = zip(*pairs, strict=True)
            body["truncate_prompt_tokens"] = -1  # A text that was cut may split otherwise.
        elif self._recipe.ability == "rerank":
            path, field = "/classify", "probs"
            body["input"] = [each.ids.tolist() for each in inputs]
        else:
            path, field = "/v1/embeddings", "embedding"
            body |= {"input": [each.ids.tolist() for each in inputs], "encoding_format": "base64"}
        reply = self._client.post(
            url + path,
            content=orjson.dumps(body),
            headers={"Content-Type": "application/json"},
            timeout=httpx2.Timeout(self._options.engine_timeout or None, connect=_CONNECT_SECONDS),
        )
        if reply.status_code != 200:
            raise refusal(reply.status_code, reply.content)
        try:
            values = {item["index"]: item[field] for item in orjson.loads(reply.content)["data"]}
            rows = [values[at] for at in range(len(inputs))]
            if field == "embedding":
                rows = [numpy.frombuffer(base64.b64decode(row), "<f4") for row in rows]
            return numpy.array(rows, numpy.float32).reshape(len(inputs), -1)
        except (ValueError, LookupError, TypeError):
            raise EngineError(f"vLLM's answer on {path} cannot be read") from None

    def _watch(self, url: str) -> None:
        while not self._closed.wait(_LOOK_SECONDS):
            self._look_at(url)

    def _look_at(self, url: str) -> None:
        try:
            self._check(url)
        except Exception as error:  # Without its watcher, the server would never return.
            self._pass_over(url, first_line(error))

    def _check(self, url: str) -> None:
        """Raises LoadError for a server that is up but unfit."""
        try:
            if (status := self._client.get(f"{url}/health").status_code) >= 500:
                raise httpx2.ReadError(f"/health answers {status}")
            card = self._identity.choose(
                url, ServerProbe(url, self._client, self._vocabulary).cards()
            )
            if self._up.get(url) != card:
                self._up.pop(url, None)
                self._admit(url, card)
        except httpx2.HTTPError as error:
            if self._max_length or not self._options.engine_socket:
                self._pass_over(url, f"{url} is down ({first_line(error)})")

    def _admit(self, url: str, card: Card) -> None:
        if card.max_length < self._max_length:
            raise LoadError(f"{url} takes {card.max_length} tokens, and not {self._max_length}")
        asked = {"model": card.name, "prompt": SAMPLE[0], "add_special_tokens": False}
        reply = self._client.post(f"{url}/tokenize", json=asked)
        if reply.status_code != 200:
            if not self._options.trust_engine_tokenizer:
                raise LoadError(
                    f"{url} does not answer /tokenize, so its tokenizer cannot be checked. "
                    "Open that route, or pass --trust-engine-tokenizer if it is the same"
                )
        elif not self._encoder.splits_sample_into(reply.json().get("tokens")):
            raise LoadError(f"{url} has another tokenizer than {self._recipe.name}")
        try:
            width = self._ask(url, card, [self._encoder.sample()]).shape[1]
        except RequestError as error:
            raise LoadError(f"{url} does not {self._recipe.ability}: {error.message}") from None
        if width != (1 if self._recipe.ability == "rerank" else self._width or width):
            raise LoadError(f"{url} gives {width} numbers for an input, which is another model's")
        with self._lock:
            self._identity.keep(url, card)
        self._width, self._up[url], self._complaints[url] = width, card, ""
        logger.info("%s is up, and serves %s", url, card.name)

    def _pass_over(self, url: str, complaint: str) -> None:
        self._up.pop(url, None)
        if complaint != self._complaints.get(url):
            self._complaints[url] = complaint
            logger.warning("%s, and is passed over until that changes", complaint)
