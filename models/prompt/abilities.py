"""What a template can render without losing anything."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Abilities:
    """The defaults assume nothing but user and assistant text, turn and turn about."""

    needs_parts: bool = False
    """Content has to be a list of text parts."""
    system: bool = False
    developer: bool = False
    late_system: bool = False
    repeated_roles: bool = False
    assistant_first: bool = False
    assistant_last: bool = False
    """A new turn can open right after the assistant's own."""
    without_user: bool = False
    empty_assistant: bool = False
    tools: Literal["native", "system field"] | None = None
    bare_tools: bool = False
    """A tool may lack a description and parameters."""
    schemas: Literal["whole", "walked", "flat"] = "whole"
    """How much of a schema shows: all, what plain objects and arrays hold, or only the top keys."""
    calls: Literal["object", "string"] | None = None
    """The form in which the template takes a call's arguments."""
    needs_null_content: bool = False
    several_calls: bool = False
    text_with_calls: bool = False
    results: bool = False
    needs_result_name: bool = False
    stray_results: bool = False
    """A result need not follow its call."""
    user_after_result: bool = False
    result_images: bool = False
    """A result can hold images."""
    reasoning_key: str | None = None
    needs_reasoning: bool = False
    """Every assistant message has to have that key, even if it is empty."""
    reasoning_needs_calls: bool = False
    """Reasoning shows only on a message that has calls."""
