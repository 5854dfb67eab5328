"""Find out whether a server fits our tokenizer, and how it is to be asked."""

import json
import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import httpx

from toolwire.models.engines.base import Task
from toolwire.models.engines.remote.flags import KEY_VARIABLE
from toolwire.models.engines.remote.protocol import COMPLETIONS, Endpoint, StepReader, refusal
from toolwire.models.ids import packed
from toolwire.models.request.errors import EngineError, LoadError, RequestError, UnavailableError
from toolwire.models.request.request import Adapter, Sampling
from toolwire.models.request.sampling import NEUTRAL
from toolwire.models.vocabulary import Vocabulary

logger = logging.getLogger(__name__)

_TEXT = 'Don\'t stop: 12345 naïve cafés, 日本語 and 😀.\n\n    call(x_y="Ünï")\t{"a": [1.5]}'
_SAMPLED_TOKENS, _TOKENS_A_REQUEST = 2000, 500
# Decoders differ in how they write spaces and single bytes, so neither is compared.
_SPACES, _WORD = re.compile(r"[\s▁]"), re.compile(rb" ?\w{2,}")
_UNLIKELY_TEXT = "qzx7 vkj3 wqf9 zzy1 xjq5"
_OPENS_REASONING = re.compile(r"[<\[][^/]*(think|channel)", re.IGNORECASE)
_QUEUE_SECONDS = 300  # A busy server makes a probe wait like any request.
_NOT_NOW = (429, 502, 503, 504)


def small_task(ids: Sequence[int], grammar: str | None, max_tokens: int) -> Task:
    options: dict[str, Any] = NEUTRAL | {"temperature": 0.0}
    return Task(packed(ids), Sampling(max_tokens, **options), grammar)


class ServerProbe:
    """Raises LoadError for a server that is unfit, and httpx's errors for one that is down."""

    def __init__(self, url: str, client: httpx.Client, vocabulary: Vocabulary) -> None:
        self._url, self._client, self._vocabulary = url, client, vocabulary
        self._ids: list[int] = vocabulary.tokenizer.encode(_TEXT, add_special_tokens=False)

    def endpoint(self, names: Sequence[str]) -> Endpoint:
        endpoint = self._model(names)
        self._compare_tokenizers(endpoint.model)
        return self._with_grammars(self._with_route(endpoint))

    def adapters(self, endpoint: Endpoint) -> dict[str, Adapter]:
        try:
            cards = self._send("GET", "/v1/models").json()["data"]
            paths = {card["id"]: str(card.get("root")) for card in cards if card.get("parent")}
        except (ValueError, LookupError, TypeError):
            raise LoadError(f"{self._url} no longer lists its models") from None
        paths.pop(endpoint.model, None)
        return {name: Adapter(name, 0, path) for name, path in paths.items()}

    def _model(self, names: Sequence[str]) -> Endpoint:
        response = self._send("GET", "/v1/models")
        try:
            cards = {card["id"]: card for card in response.json()["data"]}
            bases = [card for card in cards.values() if not card.get("parent")]
            named = [cards[name] for name in names if name in cards]
            if not named and len({card.get("root") for card in bases}) > 1:
                listed = ", ".join(cards)
                raise LoadError(f"{self._url} serves {listed}: choose with --served-model-name")
            card = (named or bases)[0]
            length = card.get("max_model_len") or cards[card["parent"]]["max_model_len"]
            return Endpoint(card["id"], int(length))
        except (ValueError, LookupError, TypeError):
            found = f"answers {response.status_code} without a model's length"
            raise LoadError(f"{self._url} is no vLLM server: /v1/models {found}") from None

    def _compare_tokenizers(self, model: str) -> None:
        asked = {"model": model, "prompt": _TEXT, "add_special_tokens": False}
        ids = self._field("/tokenize", asked, "tokens")
        if ids is None:
            logger.warning(
                "%s does not answer /tokenize, so its tokenizer is not checked against ours. "
                "Open /tokenize and /detokenize, and start it without --tokens-only",
                self._url,
            )
        elif difference := "splits text otherwise" if ids != self._ids else self._misread(model):
            raise LoadError(
                f"{self._url} has another tokenizer: its model {model} {difference}. "
                "Name the same model here, or its tokenizer with --tokenizer"
            )

    def _misread(self, model: str) -> str | None:
        """Models of one family split text alike, and differ in their added tokens."""
        vocabulary = self._vocabulary

        def theirs(ids: list[int]) -> str:
            text = self._field("/detokenize", {"model": model, "tokens": ids}, "prompt")
            return _SPACES.sub("", str(text or ""))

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

    def _with_grammars(self, endpoint: Endpoint) -> Endpoint:
        try:
            self._generate(endpoint, self._ids, {"type": "any_text"})
        except RequestError as error:
            endpoint = replace(endpoint, reads_grammars=False)
            advice = f"It refuses them ({error.message}). Give it its tokenizer and xgrammar"
        else:
            # A reasoning parser holds a grammar back, always or once the prompt opens reasoning.
            control = self._vocabulary.control
            openers = [[i] for marker, i in control.items() if _OPENS_REASONING.match(marker)]
            if all(self._enforces(endpoint, self._ids + end) for end in [[], *openers[:4]]):
                return endpoint
            advice = "Start it with --enable-scale-out, or without --reasoning-parser"
        logger.warning(
            "%s does not enforce grammars from the first token, so its output is free and only "
            "finished calls are checked. %s",
            self._url,
            advice,
        )
        return replace(endpoint, enforces_grammars=False)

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
            raise httpx.ReadError(error.message) from None
        if not ids:
            raise RequestError("it returns no token ids")
        return self._vocabulary.decode(ids), reader.cached_tokens

    def _field(self, path: str, body: dict[str, Any], name: str) -> Any:
        try:
            return self._send("POST", path, json=body).json()[name]
        except (ValueError, LookupError, TypeError):
            return None

    def _send(self, method: str, path: str, **options: Any) -> httpx.Response:
        response = self._client.request(method, self._url + path, **options)
        status, is_first = response.status_code, method == "GET"
        if is_first and status in (401, 403):
            fault = "refuses the key" if "authorization" in self._client.headers else "needs a key"
            raise LoadError(f"{self._url} {fault}: see --engine-api-key or ${KEY_VARIABLE}")
        if status in _NOT_NOW or (is_first and status >= 500):
            raise httpx.ReadError(f"it answers {status}")
        return response
