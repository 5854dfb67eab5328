"""From a request to its prompt: look at the images, render, and encode what is new."""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from toolwire.models.detection.choice import Detection
from toolwire.models.detection.detect import prompt_builder
from toolwire.models.detection.sight import builder_for_images
from toolwire.models.encoding.encoder import PromptEncoder
from toolwire.models.encoding.index import Beginning, Prefix, PrefixIndex, id_hashes, message_hashes
from toolwire.models.encoding.raw_prompts import PlainText
from toolwire.models.encoding.turns import TurnStart
from toolwire.models.files.reader import FileReader
from toolwire.models.ids import Ids, packed
from toolwire.models.options import ModelOptions
from toolwire.models.prompt.escaping import reveal
from toolwire.models.prompt.images.expansion import Placed, Processor, Seen
from toolwire.models.prompt.images.viewer import Viewer
from toolwire.models.prompt.notes import with_notes
from toolwire.models.request.conversation import Conversation
from toolwire.models.request.request import Request
from toolwire.models.request.trace import Trace
from toolwire.parsers import OutputParser
from toolwire.parsers.grammar import ReasoningState

if TYPE_CHECKING:
    from toolwire.models.checkpoint.files import Checkpoint

logger = logging.getLogger(__name__)

_NO_PLACE = "this model's chat template has no place for images (--chat-template)"


class Prompt(NamedTuple):
    prefix: Prefix
    ids: Ids
    beginning: Beginning = Beginning()
    turn_start: TurnStart | None = None
    images: Sequence[Placed] = ()
    reasoning: ReasoningState = "none"


class Prompts:
    def __init__(
        self,
        checkpoint: "Checkpoint",
        detection: Detection,
        options: ModelOptions,
        index: PrefixIndex,
        processor: Processor,
    ) -> None:
        self._checkpoint, self._detection, self._index = checkpoint, detection, index
        self._template_options, vocabulary = options.chat_template_kwargs, checkpoint.vocabulary
        self.builder = prompt_builder(checkpoint, detection, self._template_options)
        self._for_images = self.builder
        self.plain_text, self.viewer = PlainText(vocabulary), Viewer(processor, vocabulary, options)
        self.files = FileReader(options)
        self._encoder = PromptEncoder(vocabulary, self.builder, options.history_cache_bytes)

    def end_turns_at(self, stop_ids: Collection[int]) -> None:
        self._encoder.stop_ids = stop_ids

    def learn_sight(self, max_images: int | None, blindness: str) -> None:
        """Takes what the engine says of itself. One that cannot tell is simply tried."""
        self.viewer.blindness = blindness
        if max_images == 0:
            return
        found = builder_for_images(
            self._checkpoint, self._detection, self._template_options, self.builder
        )
        if found and found.placeholder:
            self._for_images, control = found, self._checkpoint.vocabulary.control
            used = self.viewer.learn(self._encoder.bare(found.placeholder.text), max_images)
            for builder in {self.builder, found} if used else ():
                builder.reserve({marker for marker, token in control.items() if token in used})
        elif max_images:
            self.viewer.blindness = _NO_PLACE
        if not self.viewer.blindness:
            logger.info("The model sees images")
        elif self.viewer.blindness != blindness:
            logger.warning("Images are refused: %s", self.viewer.blindness)

    def text(self, request: Request, max_length: int) -> str:
        """Where an image stands, this has its digest."""
        conversation, seen = self._look(request, max_length, Trace())
        builder = self._for_images if seen else self.builder
        return reveal(builder.render(with_notes(conversation, request), Trace()).text)

    def plain(self, request: Request, max_length: int) -> Prompt:
        assert request.plain
        ids = packed(self.plain_text.encode(request.plain, max_length))
        return Prompt(self._index.find(request.scope, id_hashes(ids)), ids)

    def chat(
        self,
        request: Request,
        max_length: int,
        new_parser: Callable[[bool], OutputParser],
        trace: Trace,
    ) -> Prompt:
        """`new_parser` reads the turns of the history."""
        scope = request.scope
        conversation, seen = self._look(request, max_length, trace)
        builder = self._for_images if seen else self.builder
        rendered = builder.render(with_notes(conversation, request), trace)
        trace.check_wanted()
        self._encoder.refuse_huge(rendered.text, scope, max_length, trace)
        prefix = self._index.find(scope, message_hashes(conversation.messages))
        encoded = self._encoder.encode(rendered, prefix, new_parser, trace, seen)
        return Prompt(prefix, *encoded, rendered.reasoning)

    def _look(
        self, request: Request, max_length: int, trace: Trace
    ) -> tuple[Conversation, Mapping[str, Seen]]:
        sees = not self.viewer.blindness
        conversation = self.files.read(request.conversation, request.scope, sees, trace)
        return self.viewer.look(conversation, request.scope, max_length, trace)
