"""Where a history's images go, for servers that do not take them everywhere."""

import itertools
from collections.abc import Iterator

from toolwire.agent.tools.calls import Json

LEFT_OUT = "[images left out: the server does not take them]"


def text_in(message: Json) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(p.get("text", "") for p in content)


def images_in(message: Json) -> list[Json]:
    content = message.get("content")
    return [p for p in content if p.get("type") == "image_url"] if isinstance(content, list) else []


def placings(messages: list[Json]) -> Iterator[list[Json]]:
    """The history as it is, and then in forms that more servers take.

    OpenAI takes images only from the user, and a server for a text model may take none.
    """
    yield messages
    if any(message["role"] == "tool" and images_in(message) for message in messages):
        yield list(_out_of_results(messages, is_kept=True))
        yield list(_out_of_results(messages, is_kept=False))


def _out_of_results(messages: list[Json], is_kept: bool) -> Iterator[Json]:
    for are_results, group in itertools.groupby(messages, lambda turn: turn["role"] == "tool"):
        moved = []
        for message in group:
            if are_results and (images := images_in(message)):
                moved += images
                note = "" if is_kept else f"\n{LEFT_OUT}"
                message = message | {"content": text_in(message) + note}
            yield message
        if moved and is_kept:
            label = {"type": "text", "text": "The images of the tool results above:"}
            yield {"role": "user", "content": [label, *moved]}
