"""All that a check can find: whose fault it is, what it is called, and its likely cause."""

from dataclasses import dataclass
from enum import Enum
from typing import Literal

Blame = Literal["server", "unclear", "model"]
BLAMES: tuple[Blame, ...] = ("server", "unclear", "model")
SHOWN_CHARACTERS = 240


class Symptom(Enum):
    def __init__(self, blame: Blame, title: str, cause: str) -> None:
        self.blame, self.title, self.cause = blame, title, cause

    TOOLS_OFF = (
        "server",
        "Tool calling is off",
        "The server takes no tools for this model. vLLM needs --enable-auto-tool-choice and "
        "--tool-call-parser, llama.cpp needs --jinja, and Ollama a template with tools.",
    )
    REFUSED = (
        "server",
        "A valid request was refused",
        "The server lacks a feature that the request uses. Its own words are below.",
    )
    HISTORY_REFUSED = (
        "server",
        "A second turn was refused",
        "The server or the chat template cannot render past calls and their results.",
    )
    CRASHED = (
        "server",
        "The server failed",
        "It reported an error or broke the connection, often in its tool parser. See its log.",
    )
    MALFORMED = (
        "server",
        "The reply breaks the protocol",
        "It is not in the shape of Chat Completions, so clients will fail on it or misread it.",
    )
    CALL_IN_CONTENT = (
        "server",
        "A call was left in content",
        "The model wrote a call, and the server's tool parser is off or is for another syntax.",
    )
    CALL_IN_REASONING = (
        "server",
        "A call was left in reasoning",
        "The server missed the end of the reasoning, or reads no call that the model puts there.",
    )
    MARKUP_IN_CONTENT = (
        "server",
        "Markup was left in content",
        "The server's tool parser or reasoning parser is off, or does not know these markers.",
    )
    MARKUP_IN_CALL = (
        "server",
        "Markup was left in a call",
        "The server's parser cuts names or values in the wrong place, or sends a name twice.",
    )
    INVALID_JSON = (
        "server",
        "Arguments are not a valid JSON object",
        "The server's parser lost or repeated a piece, or passed a broken call on as a whole one.",
    )
    WRONG_TYPE = (
        "server",
        "An argument has the wrong type",
        "The value is there, but the server neither converts it by the tool's schema nor holds "
        "the model to it.",
    )
    NOT_STRICT = (
        "server",
        "A strict tool's arguments break its schema",
        "The server accepts `strict` and does not enforce it.",
    )
    BROKEN_CHARACTERS = (
        "server",
        "Characters were broken",
        "The server decodes tokens one by one, and so splits the bytes of a character.",
    )
    IDS = (
        "server",
        "Call ids are missing or repeated",
        "The server must give each call an id of its own, or no result can be matched to it.",
    )
    FINISH_REASON = (
        "server",
        "Wrong finish_reason",
        "Agents run calls only on `tool_calls`, and take `stop` for a finished answer.",
    )
    CHOICE_IGNORED = (
        "server",
        "tool_choice or parallel_tool_calls was ignored",
        "The server accepts the option and does not enforce it.",
    )
    NOT_IN_PROMPT = (
        "server",
        "Part of the request never reached the model",
        "The prompt has as many tokens without it, so the server or the chat template drops it.",
    )
    STREAM_DIFFERS = (
        "server",
        "Streamed differs from whole",
        "Each came out the same when asked again, so the server parses streams in another way.",
    )
    CUT = (
        "unclear",
        "Cut by the token limit",
        "The model reasons at length or does not stop. Try a higher --max-tokens. If it runs on "
        "past its answer, the server lacks a stop token.",
    )
    TIMEOUT = (
        "unclear",
        "No reply in time",
        "The server is slow, busy or stuck. Try a higher --timeout.",
    )
    BUSY = ("unclear", "The server is too busy", "It kept asking to try again later.")
    EMPTY = (
        "unclear",
        "The reply is empty",
        "The server's parser dropped what it could not read, or the model stopped at once.",
    )
    UNREAD_CALL = (
        "unclear",
        "Content holds what looks like a call",
        "No known format reads it. Either the model broke its own syntax, or the syntax is new "
        "to the server. `toolwire parse --model MODEL` says where the text breaks.",
    )
    SPLIT_CALL = (
        "unclear",
        "A call ends early, and its rest is in content",
        "Either the server's parser took a character in a string for the end of the call, or the "
        "model forgot to escape one.",
    )
    ALTERED = (
        "unclear",
        "A string's spaces or escapes changed",
        "The server's parser trims or escapes values, or the model copied the text loosely.",
    )
    SCHEMA = (
        "model",
        "A call breaks its tool's schema",
        "The model wrote it so. A server that holds calls to a grammar would have prevented it.",
    )
    UNWANTED_CALL = (
        "model",
        "The model wrote a call in spite of tool_choice none",
        "The server rightly delivers none, so the user sees the markup. A server that hides the "
        "tools or forbids their markup would have prevented it.",
    )
    NO_CALL = (
        "model",
        "The model answered without a call",
        "It chose to. If it never calls, see that its chat template is made for tools.",
    )
    OTHER_CALLS = (
        "model",
        "The model chose other calls",
        "They are valid, but not those asked for. Some models make only one call a turn.",
    )
    OTHER_VALUES = (
        "model",
        "The model chose other values",
        "The call is valid, but its arguments are not those asked for.",
    )
    RESULT_UNUSED = (
        "model",
        "The answer leaves out a tool's result",
        "The model passed over it, or put it in other words.",
    )


@dataclass(frozen=True)
class Finding:
    symptom: Symptom
    detail: str


def quoted(value: object) -> str:
    """On one line, and without its middle if it is long."""
    text, half = repr(value), SHOWN_CHARACTERS // 2
    return text if len(text) <= SHOWN_CHARACTERS else f"{text[:half]} ... {text[-half:]}"
