"""Find out whether a server fits our tokenizer, and how it is to be asked."""

import json
import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from difflib import SequenceMatcher
from typing import Any

import httpx2

from toolwire.models.engines.base import Task
from toolwire.models.engines.remote.flags import KEY_VARIABLE
from toolwire.models.engines.remote.gate import ReasoningGate
from toolwire.models.engines.remote.identity import Card
from toolwire.models.engines.remote.protocol import (
    COMPLETIONS,
    GENERATE,
    Endpoint,
    StepReader,
    refusal,
)
from toolwire.models.ids import packed
from toolwire.models.request.errors import EngineError, LoadError, RequestError, UnavailableError
from toolwire.models.request.request import Sampling
from toolwire.models.request.sampling import NEUTRAL
from toolwire.models.vocabulary import Vocabulary

logger = logging.getLogger(__name__)

_TEXT = 'Don\'t stop: 12345 naïve cafés, 日本語 and 😀.\n\n    call(x_y="Ünï")\t{"a": [1.5]}'
_SAMPLED_TOKENS, _TOKENS_A_REQUEST = 2000, 500
# Decoders differ in how they write spaces and single bytes, so neither is compared.
_SPACES, _WORD = re.compile(r"[\s▁]"), re.compile(rb" ?\w{2,}")
_UNLIKELY_TEXT = "qzx7 vkj3 wqf9 zzy1 xjq5"
_OPENS_REASONING = re.compile(r"[<\[][^/]*(think|channel)", re.IGNORECASE)
_CLOSES_REASONING = re.compile(r"[<\[]/.*think|<channel", re.IGNORECASE)
_OPENS_A_CALL = re.compile(r"[<\[][^/]*(tool.?call|function.?call)", re.IGNORECASE)
_CACHE_INFO = re.compile(r"^vllm:cache_config_info\{.*", re.MULTILINE)
_LABEL = re.compile(r'(\w+)="([^"]*)"')
_QUEUE_SECONDS = 300  # A busy server makes a probe wait like any request.
_NOT_NOW = (429, 502, 503, 504)


def small_task(ids: Sequence[int], grammar: str | None, max_tokens: int) -> Task:
    options: dict[str, Any] = NEUTRAL | {"temperature": 0.0}
    return Task(packed(ids), Sampling(max_tokens, **options), grammar)


class ServerProbe:
    """Raises LoadError for a server that is unfit, and httpx2's errors for one that is down."""

    def __init__(self, url: str, client: httpx2.Client, vocabulary: Vocabulary) -> None:
        self._url, self._client, self._vocabulary = url, client, vocabulary
        self._ids: list[int] = vocabulary.tokenizer.encode(_TEXT, add_special_tokens=False)

    def cards(self) -> list[Card]:
        response = self._send("GET", "/v1/models")
        try:
            listed = {card["id"]: card for card in response.json()["data"]}
            cards = [
                Card(
                    str(name),
                    str(card.get("root") or name),
                    int(card.get("max_model_len") or listed[card["parent"]]["max_model_len"]),
                    bool(card.get("parent")),
                )
                for name, card in listed.items()
            ]
        except (ValueError, LookupError, TypeError):
            cards = []
        if not cards:
            found = f"answers {response.status_code} without a model's length"
            raise LoadError(f"{self._url} is no vLLM server: /v1/models {found}")
        return cards

    def endpoint(self, card: Card, trusts_tokenizer: bool) -> Endpoint:
        if not self._compare_tokenizers(card.name) and not trusts_tokenizer:
            raise LoadError(
                f"{self._url} does not answer /tokenize and /detokenize, so its tokenizer cannot "
                "be checked. Open them, or pass --trust-engine-tokenizer if it is the same"
            )
        endpoint = self._with_route(Endpoint(card.name, card.max_length))
        return self._with_defaults(self._with_cache(self._with_grammars(endpoint)))

    def takes_steps(self, endpoint: Endpoint, seconds: float, patience: float) -> bool:
        """`/health` only says that the engine's process lives. This waits for its step loop.

        Where a gateway hides the route for that, a token has to do, for which `patience` allows.
        """
        asked = f"{self._url}/health_generate?timeout_s={seconds}"
        with suppress(httpx2.ReadTimeout):
            reply = self._client.get(asked, timeout=2 * seconds + 1)
            if reply.status_code == 200 or b'"not_ready"' in reply.content:
                # A platform that cannot run the trial fails it, and so has answered.
                return reply.status_code == 200 or b'"probe_failed"' in reply.content
            body = endpoint.body(small_task(self._ids[:1], None, 1))
            self._client.post(self._url + endpoint.path, content=body, timeout=patience)
            return True
        return False

    def _compare_tokenizers(self, model: str) -> bool:
        """False if it does not show its own."""
        asked = {"model": model, "prompt": _TEXT, "add_special_tokens": False}
        if (ids := self._field("/tokenize", asked, "tokens")) is None:
            return False
        if ids == self._ids and self._text(model, ids) is None:
            return False
        if difference := "splits text otherwise" if ids != self._ids else self._misread(model):
            raise LoadError(
                f"{self._url} has another tokenizer: its model {model} {difference}. "
                "Name the same model here, or its tokenizer with --tokenizer"
            )
        return True

    def _text(self, model: str, ids: list[int]) -> object:
        return self._field("/detokenize", {"model": model, "tokens": ids}, "prompt")

    def _misread(self, model: str) -> str | None:
        """Models of one family split text alike, and differ in their added tokens."""
        vocabulary = self._vocabulary

        def theirs(ids: list[int]) -> str:
            return _SPACES.sub("", str(self._text(model, ids) or ""))

        def agree(ids: list[int]) -> bool:
            return theirs(ids) == _SPACES.sub("", vocabulary.decode(ids))

        spread = range(0, vocabulary.size, vocabulary.size // _SAMPLED_TOKENS + 1)
        words = (i for i in spread if _WORD.fullmatch(vocabulary.token_bytes[i]))
        sample = sorted({*vocabulary.control.values(), *words})
        for start in range(0, len(sample), _TOKENS_A_REQUEST):
            ids = sample[start : start + _TOKENS_A_REQUEST]
            if not agree(ids):
                while (half := len(ids) // 2) > 0:
                    ids = ids[half:] if agree(ids[:half]) else ids[:half]
                return f"reads token {ids[0]} as {theirs(ids)!r}, not {vocabulary.decode(ids)!r}"
        if extra := theirs([vocabulary.size]):
            return f"has more tokens, such as {extra!r}"
        return None

    def _with_defaults(self, endpoint: Endpoint) -> Endpoint:
        if endpoint.path == GENERATE:
            asked = {"model": endpoint.model, "prompt": self._ids}
            with suppress(ValueError, LookupError, TypeError):
                rendered = self._client.post(f"{self._url}{COMPLETIONS}/render", json=asked)
                own = rendered.json()[0]["sampling_params"]
                return replace(endpoint, defaults={n: own[n] for n in NEUTRAL if n in own})
        return endpoint

    def _with_route(self, first: Endpoint) -> Endpoint:
        for endpoint in first, replace(first, path=COMPLETIONS):
            try:
                _, cached = self._generate(endpoint, self._ids, None)
            except RequestError as error:
                fault = error.message
                continue
            if cached is None:
                advice = "start it with --enable-prompt-tokens-details"
                logger.info("%s reports no cached tokens; for those, %s", self._url, advice)
            return endpoint
        raise LoadError(f"{self._url} does not generate from token ids: {fault}")

    def _with_cache(self, endpoint: Endpoint) -> Endpoint:
        """It has a line for each of its replicas. A gateway may hide them."""
        lines = []
        with suppress(httpx2.HTTPError):
            lines = _CACHE_INFO.findall(self._client.get(f"{self._url}/metrics").text)
        caches = [dict(_LABEL.findall(line)) for line in lines]
        caching = [cache for cache in caches if cache.get("enable_prefix_caching") == "True"]
        sizes = [cache.get("kv_cache_size_tokens", "") for cache in caching]
        if not (size := sum(map(int, filter(str.isdecimal, sizes)))):
            logger.info("%s shows no prefix cache in /metrics, so no turn is held", self._url)
        offloads = any(cache.get("kv_offloading_size", "None") != "None" for cache in caches)
        return replace(endpoint, cache_tokens=size or None, offloads=offloads)

    def _with_grammars(self, endpoint: Endpoint) -> Endpoint:
        try:
            self._generate(endpoint, self._ids, {"type": "any_text"})
        except RequestError as error:
            endpoint = replace(endpoint, reads_grammars=False)
            advice = f"It refuses them ({error.message}). Give it its tokenizer and xgrammar"
        else:
            if found := self._with_gate(endpoint):
                return found
            advice = "Start it with --enable-scale-out, or without --reasoning-parser"
        logger.warning(
            "%s does not enforce grammars, so output is only checked, and a request with a "
            "grammar that cannot be checked is refused. %s",
            self._url,
            advice,
        )
        return replace(endpoint, enforces_grammars=False)

    def _with_gate(self, endpoint: Endpoint) -> Endpoint | None:
        """A reasoning parser holds a grammar back, always or once the prompt opens reasoning."""

        def marks(pattern: re.Pattern[str]) -> list[int]:
            return [i for text, i in self._vocabulary.control.items() if pattern.match(text)][:4]

        closers = marks(_CLOSES_REASONING)
        openers = [i for i in marks(_OPENS_REASONING) if i not in closers]
        waits = not self._enforces(endpoint, self._ids)
        holding = [i for i in openers if not self._enforces(endpoint, [*self._ids, i])]
        if not (waits or holding):
            return endpoint
        for closer in closers:
            # Of several openers, the closer's own is the one that is spelt most like it.
            for opener in sorted(holding, key=lambda i: -self._likeness(i, closer))[:1]:
                if self._enforces(endpoint, [*self._ids, opener, closer]):
                    logger.info(
                        "%s applies grammars once reasoning has ended. With --enable-scale-out "
                        "they would hold from the first token",
                        self._url,
                    )
                    calls = marks(_OPENS_A_CALL)
                    ends = (i for i in calls if self._enforces(endpoint, [*self._ids, opener, i]))
                    gate = ReasoningGate(self._vocabulary, opener, closer, waits, next(ends, None))
                    return replace(endpoint, gate=gate)
        return None

    def _likeness(self, *ids: int) -> float:
        one, other = (self._vocabulary.token_bytes[i] for i in ids)
        return SequenceMatcher(None, one, other).ratio()

    def _enforces(self, endpoint: Endpoint, prompt: list[int]) -> bool:
        try:
            said, _ = self._generate(
                endpoint, prompt, {"type": "const_string", "value": _UNLIKELY_TEXT}
            )
        except RequestError as error:
            # A model that ignores masks is stopped by the grammar. A wider one has just passed.
            return isinstance(error, EngineError)
        return bool(said) and _UNLIKELY_TEXT.startswith(said)

    def _generate(
        self, endpoint: Endpoint, prompt: list[int], format: dict[str, str] | None
    ) -> tuple[str, int | None]:
        """The text, and the count of cached tokens."""
        grammar = json.dumps({"type": "structural_tag", "format": format}) if format else None
        body = endpoint.body(small_task(prompt, grammar, 4))
        response = self._send("POST", endpoint.path, content=body, timeout=_QUEUE_SECONDS)
        if response.status_code != 200:
            raise refusal(response.status_code, response.content)
        reader = StepReader()
        first = reader.feed(response.content)
        try:
            ids = [*(first.ids if first else ()), *reader.end().ids]
        except UnavailableError as error:  # That says nothing about the route or the grammar.
            raise httpx2.ReadError(error.message) from None
        if not ids:
            raise RequestError("it returns no token ids")
        return self._vocabulary.decode(ids), reader.cached_tokens

    def _field(self, path: str, body: dict[str, Any], name: str) -> Any:
        try:
            return self._send("POST", path, json=body).json()[name]
        except (ValueError, LookupError, TypeError):
            return None

    def _send(self, method: str, path: str, **options: Any) -> httpx2.Response:
        response = self._client.request(method, self._url + path, **options)
        status, is_first = response.status_code, method == "GET"
        if is_first and status in (401, 403):
            fault = "refuses the key" if "authorization" in self._client.headers else "needs a key"
            raise LoadError(f"{self._url} {fault}: see --engine-api-key or ${KEY_VARIABLE}")
        if status in _NOT_NOW or (is_first and status >= 500):
            raise httpx2.ReadError(f"it answers {status}")
        return response
