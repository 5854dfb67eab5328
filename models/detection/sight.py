"""Learn how a template shows images, by rendering small conversations through it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from toolwire.models.detection.choice import Detection
from toolwire.models.detection.detect import prompt_builder
from toolwire.models.detection.probe import CALL, TOOL, Probe
from toolwire.models.prompt.abilities import Abilities
from toolwire.models.prompt.builder import PromptBuilder
from toolwire.models.prompt.escaping import IMAGE_MARK
from toolwire.models.prompt.images.placeholders import Placeholder
from toolwire.models.request.conversation import Message

if TYPE_CHECKING:
    from toolwire.models.checkpoint.files import Checkpoint

_IMAGE, _QUESTION, _RESULT = IMAGE_MARK + "0" * 64, "First question.", "First result."


def builder_for_images(
    checkpoint: "Checkpoint", detection: Detection, options: Mapping[str, Any], usual: PromptBuilder
) -> PromptBuilder | None:
    """The builder of the first template that shows images, with what it can do with them."""
    for template in filter(None, [checkpoint.processor_template, checkpoint.template]):
        builder, probe = usual, SightProbe(template, detection.format, options, [])
        if template is not checkpoint.template:
            builder = prompt_builder(replace(checkpoint, template=template), detection, options)
        if found := probe.placeholder(builder.abilities[False], builder.escaper.split):
            builder.placeholder, builder.abilities = (
                found,
                {
                    has_tools: probe.with_results(can, found, has_tools)
                    for has_tools, can in builder.abilities.items()
                },
            )
            return builder
    return None


class SightProbe(Probe):
    def placeholder(self, can: Abilities, split: Callable[[str], list[str]]) -> Placeholder | None:
        """The control tokens that a second image adds. Plain text would be a client's to write."""
        asked = [_QUESTION, _IMAGE + _QUESTION, 2 * _IMAGE + _QUESTION, _QUESTION + _IMAGE]
        texts = [self._render(can, [Message("user", question)]) for question in asked]
        one, two = (list(filter(None, split(text))) for text in texts[1:3])
        control, added = set(split(texts[2])[1::2]), len(two) - len(one)
        shared = next((at for at, part in enumerate(one) if two[at : at + 1] != [part]), len(one))
        for start in range(shared, max(shared - 2 * added, 0) - 1, -1):
            run = two[start : start + added]
            while run and run[-1] not in control:
                run.pop()
            text = "".join(run)
            if run and run[0] in control and [each.count(text) for each in texts] == [0, 1, 2, 1]:
                return Placeholder(tuple(split(text)[1:-1]))
        return None

    def with_results(self, can: Abilities, placeholder: Placeholder, has_tools: bool) -> Abilities:
        """Whether a result can hold an image, and keep its text."""
        result = Message("tool", _RESULT + _IMAGE, call_id=CALL.id)
        messages = [Message("user", _QUESTION), Message("assistant", calls=[CALL]), result]
        able = replace(can, result_images=True)
        text = self._render(able, messages, has_tools)
        shows = text.count(placeholder.text) == 1 and _RESULT in text
        return able if can.results and shows else can

    def _render(self, can: Abilities, messages: Sequence[Message], has_tools: bool = False) -> str:
        return self.render(can, messages, [TOOL] * has_tools, with_images=True)
