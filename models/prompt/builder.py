"""From a conversation to prompt ids: escape, adapt, render, split, encode."""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sized
from dataclasses import dataclass, replace
from typing import Any

from toolwire.models.ids import Ids, joined
from toolwire.models.loading.checkpoint import Checkpoint
from toolwire.models.loading.detection import Detection
from toolwire.models.loading.probe import TOOL, Probe
from toolwire.models.prefixes.index import Beginning, Beginnings
from toolwire.models.prefixes.turns import TurnMemory, TurnStart, chain
from toolwire.models.prompt import reasoning
from toolwire.models.prompt.abilities import Abilities
from toolwire.models.prompt.adapt import adapt, before_new_turn
from toolwire.models.prompt.encoder import Encoder
from toolwire.models.prompt.escaping import GUARD, Escaper, reveal
from toolwire.models.prompt.template import TemplateError
from toolwire.models.request.conversation import MAX_DEPTH, Conversation, nests_deeper
from toolwire.models.request.errors import RequestError, prompt_too_long
from toolwire.models.request.request import Scope
from toolwire.parsers import OutputParser
from toolwire.parsers.grammar import ReasoningState

logger = logging.getLogger(__name__)

# With these a request could rewrite the prompt's structure, or supply a template.
RESERVED_OPTIONS = frozenset(
    ["add_generation_prompt", "chat_template", "continue_final_message", "messages", "tools"]
)
_END_OF_PREFILL = f"end{GUARD}end"
_SAMPLE_CHARACTERS = 100_000


@dataclass(frozen=True, slots=True)
class Prompt:
    ids: Ids
    reasoning: ReasoningState = "none"
    turn_start: TurnStart | None = None


class PromptBuilder:
    def __init__(
        self,
        checkpoint: Checkpoint,
        detection: Detection,
        options: Mapping[str, Any],
        encoding_cache_bytes: int,
        turn_cache_bytes: int,
    ) -> None:
        vocabulary, format = checkpoint.vocabulary, detection.format
        self._template, self._format, self._options = checkpoint.template, format, options
        self._escaper = Escaper(
            vocabulary, checkpoint.template.source if checkpoint.template else ""
        )
        self._encoder = Encoder(vocabulary, encoding_cache_bytes)
        self._beginnings = Beginnings(vocabulary, self._escaper.split, encoding_cache_bytes)
        self.turns = TurnMemory(vocabulary, format, turn_cache_bytes)
        self.abilities: dict[bool, Abilities] = {}
        """Without and with tools, since some templates differ."""
        known = "".join(vocabulary.control)
        if template := checkpoint.template:
            known += template.source
            for tools in [], [TOOL]:
                probe = Probe(template, format, options, tools)
                self.abilities[bool(tools)] = probe.abilities(detection.in_template)
        self.reasoning_markers = [pair for pair in reasoning.markers(format) if pair[1] in known]

    def text(self, conversation: Conversation) -> str:
        return reveal(self._render(conversation))

    def build(
        self,
        conversation: Conversation,
        scope: Scope,
        new_parser: Callable[[bool], OutputParser],
        stop_ids: Collection[int] = (),
        max_length: int | None = None,
    ) -> Prompt:
        """With `max_length`, a prompt far beyond it is refused before it is encoded."""
        rendered = self._render(conversation)
        if max_length:
            self._refuse_huge(rendered, scope, max_length)
        known, parts = self._beginnings.resume(conversation.messages, rendered, scope)
        hashes = chain(parts, known.hash)
        fixed = self.turns.recall(parts, hashes, scope, stop_ids, new_parser)
        if known.stop:
            fixed[0] = known.ids
        pieces = self._encoder.encode(parts, fixed, scope)
        ids = joined(pieces)
        if stop := self._beginnings.last_stop(parts, stop_ids):
            text, before = rendered[: -_length(parts[stop:])], ids[: -_length(pieces[stop:])]
            beginning = Beginning(text, parts[stop], before, hashes[stop])
            self._beginnings.keep(conversation.messages, scope, beginning)

        opening = reasoning.opening(self._format, rendered)
        if conversation.ending == "continue":
            begun = conversation.messages[-1].content
            is_open = reasoning.is_open(self._format, rendered[-len(begun) - len(opening) - 200 :])
            return Prompt(ids, "open" if is_open else "none" if begun else "possible")
        at = len(parts) - len(self._escaper.split(opening))
        header = "".join(parts[at:]).removesuffix(opening)
        tail = joined(pieces[at:])
        start = TurnStart((scope, hashes[at]), parts[at - 1] if at else "", header, opening, tail)
        # Without a control token near its end, a prompt shows no place where the turn starts.
        is_marked = conversation.ending == "new turn" and len(header) < 200
        return Prompt(ids, self._reasoning_state(opening), start if is_marked else None)

    def _reasoning_state(self, opening: str) -> ReasoningState:
        if opening:
            return "open" if reasoning.is_open(self._format, opening) else "none"
        return "possible" if self.reasoning_markers else "none"

    def _refuse_huge(self, rendered: str, scope: Scope, max_length: int) -> None:
        """Encoding takes about a hundred times the text's memory, so count in slices first."""
        if len(rendered) <= max(8 * max_length, 10 * _SAMPLE_CHARACTERS):
            return
        tokens = 0
        for start in range(0, len(rendered), _SAMPLE_CHARACTERS):
            end = start + _SAMPLE_CHARACTERS
            parts = self._escaper.split(rendered[start:end])
            tokens += _length(self._encoder.encode(parts, {}, scope))
            if tokens > 1.1 * max_length:
                raise prompt_too_long(max(tokens, tokens * len(rendered) // end), max_length)

    def _render(self, conversation: Conversation) -> str:
        if self._template is None:
            raise RequestError("this model has no chat template; serve it with --chat-template")
        _check(conversation)
        safe = self._escaper.conversation(conversation)
        messages = list(safe.messages)
        if safe.ending == "continue":
            messages[-1] = replace(messages[-1], content=messages[-1].content + _END_OF_PREFILL)
        options = {**self._options, **safe.template_options}
        options["add_generation_prompt"] = safe.ending == "new turn"
        reasons = []
        for can in _fallbacks(self.abilities[bool(safe.tools)]):
            turns = before_new_turn(messages, can) if safe.ending == "new turn" else messages
            try:
                text = self._template.render(*adapt(turns, safe.tools, self._format, can), options)
            except TemplateError as error:
                reasons.append(reveal(str(error)))
                continue
            if safe.tools and not _lists_tools(text, safe):
                reasons.append("it leaves out the tools")
            elif safe.ending == "continue" and _END_OF_PREFILL not in text:
                reasons.append("it leaves out the message that is to be continued")
            else:
                if reasons:
                    logger.warning("The template refused a conversation; rendered it more plainly")
                return text.partition(_END_OF_PREFILL)[0] if safe.ending == "continue" else text
        raise RequestError(f"the model's chat template refuses this: {reasons[0]}", "messages")


def _length(items: Iterable[Sized]) -> int:
    return sum(map(len, items))


def _check(conversation: Conversation) -> None:
    options = conversation.template_options
    if reserved := RESERVED_OPTIONS.intersection(options):
        raise RequestError(f"{min(reserved)} cannot be set here", "chat_template_kwargs")
    if nests_deeper(options, MAX_DEPTH):
        raise RequestError(f"nests deeper than {MAX_DEPTH} levels", "chat_template_kwargs")
    if not conversation.messages:
        raise RequestError("at least one message is needed", "messages")
    if conversation.ending == "continue" and conversation.messages[-1].calls:
        raise RequestError("a message with tool calls cannot be continued", "messages")


def _lists_tools(text: str, conversation: Conversation) -> bool:
    """Whether the last tool is named more often than its past calls account for."""
    name, place = conversation.tools[-1].name, -1
    calls = sum(call.name == name for message in conversation.messages for call in message.calls)
    return all((place := text.find(name, place + 1)) >= 0 for _ in range(calls + 1))


def _fallbacks(can: Abilities) -> Iterator[Abilities]:
    """Probes cannot foresee every schema and history that a template trips over."""
    yield can
    yield replace(can, tools=None)
    yield Abilities(needs_parts=can.needs_parts, system=can.system)
    yield Abilities(needs_parts=can.needs_parts)
