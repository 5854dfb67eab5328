"""Find the fields of a body that have no effect."""

from collections.abc import Iterator
from functools import cache
from itertools import islice
from typing import Any

from toolwire.models.request.conversation import Json
from toolwire.models.request.trace import Trace
from toolwire.server.dialects.shared.body import Body

# Labels ask nothing of the reply, and every prompt is cached without a hint.
_LABELS = """user safety_identifier metadata client_metadata request_id session_id user_profile_id
    workspace_id prompt_cache_key prompt_cache_breakpoint cache_control eager_input_streaming"""
# What a reply said of its own parts, which clients send back with them.
_REPLAYED = """id index annotations logprobs caller phase created_by media_type signature parsed
    parsed_arguments parsed_output provider_specific_fields environment max_output_length
    recipient reason pending_safety_checks acknowledged_safety_checks"""
_OFF = """async continuous_usage_stats continue_final_message defer_loading
    disable_additional_properties echo enable_response_messages exclude include_obfuscation logprobs
    return_mm_kwargs return_prompt_text return_token_ids return_token_offsets
    return_weight_versions store watermarking"""
_ON = """add_generation_prompt include_reasoning parallel_tool_calls skip_special_tokens
    spaces_between_special_tokens"""
_ANYWAY: dict[str, list[object]] = {
    **{name: [False] for name in _OFF.split()},
    **{name: [True] for name in _ON.split()},
    "allowed_callers": [["direct"]],
    "citations": [{"enabled": False}],
    "context": ["auto"],
    "context_management": [{"edits": []}],
    "detail": ["auto", "high", "original"],
    "length_penalty": [1],
    "mm_payload": ["tensors"],
    "modalities": [["text"]],
    "mode": ["standard"],
    "n": [1],
    "prompt_cache_retention": ["in_memory"],
    "response_format": [{"type": "text"}],
    "routed_experts_prompt_start": [0],
    "service_tier": ["auto", "default", "standard_only"],
    "speed": ["standard"],
    "status": ["completed", "in_progress", "incomplete"],
    "stream_interval": [1],
    "summary": ["none"],
    "top_logprobs": [0],
    "truncation": ["disabled"],
    "verbosity": ["medium"],
}
"""The values that ask for what happens anyway."""
_NOTHING: tuple[object, ...] = (None, "", [], {})
_AT_THE_TOP = frozenset(_LABELS.split())
_INSIDE = _AT_THE_TOP.union(_REPLAYED.split())
_MOST = 100
"""More than a header has room for."""
_KEPT = "_unread"


def report_unread(given: Json, body: Body, trace: Trace) -> None:
    """`body` is what validation has made of `given`."""
    for path in _paths(given, body, _AT_THE_TOP.union(getattr(body, "NOT_BUILT", ()))):
        trace.depart("ignored", path, "it has no effect on this server")


def _paths(given: object, body: Body, harmless: frozenset[str] = _INSIDE) -> list[str]:
    """A message from the history cache comes without its JSON, so the result stays with it."""
    if not isinstance(given, dict):
        kept: list[str] = body.__dict__.get(_KEPT, [])
        return kept
    found = dict.fromkeys(body.without_effect())
    if not body.is_opaque:
        found.update(dict.fromkeys(_unread(given, body, harmless)))
    if paths := list(islice(found, _MOST)):
        body.__dict__[_KEPT] = paths
    return paths


def _unread(given: Json, body: Body, harmless: frozenset[str]) -> Iterator[str]:
    attributes = _attributes(type(body))
    for name, value in given.items():
        if name not in attributes:
            if not (name in harmless or value in _NOTHING or value in _ANYWAY.get(name, ())):
                yield name[:100]
        elif isinstance(value, dict | list):
            for own, read in _side_by_side(value, getattr(body, attributes[name])):
                if isinstance(read, Body):
                    for path in _paths(own, read):
                        yield f"{name}.{path}"


def _side_by_side(given: Any, read: object) -> Iterator[tuple[object, object]]:
    if not isinstance(read, list):
        return iter([(given, read)])
    return iter(()) if read and isinstance(read[0], int) else zip(given, read, strict=True)


@cache
def _attributes(shape: type[Body]) -> dict[str, str]:
    return {field.alias or name: name for name, field in shape.model_fields.items()}
