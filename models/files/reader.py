"""Decide what becomes of each file of a conversation: its contents, a note, or a refusal."""

import hashlib
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import wait
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from toolwire.models.bounded_cache import BoundedCache
from toolwire.models.constraints.isolation import EndedError, isolated
from toolwire.models.files.contents import Page, contents, is_picture
from toolwire.models.keyed_threads import KeyedThreads, waiting
from toolwire.models.options import ModelOptions
from toolwire.models.prompt.images.sources import LOOK_SECONDS, Fetcher, inline_bytes, is_inline
from toolwire.models.prompt.images.viewer import ImageError
from toolwire.models.request.conversation import Conversation, Image, Message
from toolwire.models.request.errors import RequestError
from toolwire.models.request.files import file_name
from toolwire.models.request.request import Scope
from toolwire.models.request.trace import Trace

_SECONDS, _ENTRY_OVERHEAD = 30, 1000
_threads = KeyedThreads(2, "file", most_waiting=0)


class _Read(NamedTuple):
    parts: Sequence[str | Image] = ()
    left_out: Sequence[str] = ()
    """What the model is not shown of it."""
    fault: str = ""
    code: str = "invalid_file"


class FileReader:
    def __init__(self, options: ModelOptions) -> None:
        self._fetcher = Fetcher(options)
        self._known: BoundedCache[object, _Read] = BoundedCache(options.history_cache_bytes, _size)

    def read(
        self, conversation: Conversation, scope: Scope, sees: bool, trace: Trace
    ) -> Conversation:
        """The conversation with each file's contents in its place. This blocks."""
        attached = (part for one in conversation.messages if one.parts for part in one.images)
        if not (files := [part for part in attached if file_name(part) is not None]):
            return conversation
        urls = [str(file.source) for file in files if file.source and not is_inline(file.source)]
        fetched, shown = self._fetcher.fetch(urls, trace), {}
        for file in files:
            trace.check_wanted()
            found = self._found(file, fetched, scope, sees, trace)
            called = _called(file)
            if found.fault and not file.is_optional:
                raise ImageError(file, f"{called} cannot be read: {found.fault}", found.code)
            for cause in [found.fault] if found.fault else found.left_out:
                trace.depart(
                    "left_out", "file" if found.fault else "file_part", f"{called}: {cause}"
                )
            shown[id(file)] = found.parts or [f"[{called} left out: {found.fault}]"]
        return replace(conversation, messages=[_with(one, shown) for one in conversation.messages])

    def _found(
        self,
        file: Image,
        fetched: dict[str, bytes | RequestError],
        scope: Scope,
        sees: bool,
        trace: Trace,
    ) -> _Read:
        if not file.source:
            return _Read(fault="it has no data, and no file ids are served; send the data itself")
        try:
            data = None
            if not is_inline(file.source):
                if isinstance(got := fetched[str(file.source)], RequestError):
                    raise got
                data, file = got, replace(file, digest="")  # What a URL holds may change.
            elif not file.digest:
                data = inline_bytes(file.source)
        except RequestError as error:
            return _Read(fault=error.message, code=error.code or "invalid_file")
        if data is not None:
            file.digest = hashlib.sha256(data).hexdigest()
        key = scope, file.digest, file.kind, file.is_optional
        if (found := self._known.get(key)) is None:
            found = _opened(
                file, inline_bytes(file.source) if data is None else data, sees, trace, scope
            )
            self._known.put(key, found, scope.key)
        return found


def _opened(file: Image, data: bytes, sees: bool, trace: Trace, scope: Scope) -> _Read:
    name = file_name(file) or ""
    if is_picture(data):
        return _Read([Image(data, name or "file", file.is_optional)])
    work = _threads.submit(
        scope.key, partial(isolated, partial(contents, data, name, sees), _SECONDS)
    )
    try:
        with waiting():
            while not wait([work], LOOK_SECONDS).done:
                trace.check_wanted()
        pages = work.result()
    except EndedError as error:
        pages = str(error)
    finally:
        work.cancel()
    if isinstance(pages, str):
        return _Read(fault=pages)
    unseen = [page.is_scan and not page.picture for page in pages]
    if any(unseen) and not any(page.text for page in pages if not page.is_scan):
        return _Read(fault="its pages are scans, and this model sees no images")
    left_out = {
        "scanned pages, since this model sees no images": any(unseen),
        "the pictures on pages that have text": any(page.has_figures for page in pages),
    }
    parts = [f"[File: {name}]" if name else "[File]", *_parts(pages, file), "[End of file]"]
    return _Read(parts, [what for what, is_so in left_out.items() if is_so])


def _parts(pages: Sequence[Page], file: Image) -> Iterator[str | Image]:
    for number, page in enumerate(pages, 1):
        if len(pages) > 1:
            yield f"[Page {number}]"
        if page.text:
            yield page.text
        if page.picture:
            called = f"page {number} of {file_name(file) or 'the file'}"
            yield Image(page.picture, called, file.is_optional)
        elif page.is_scan:
            yield "[This page is a scan, which cannot be shown.]"


def _with(message: Message, shown: dict[int, Sequence[str | Image]]) -> Message:
    if not any(id(part) in shown for part in message.parts):
        return message
    whole = Message.of("user", [new for old in message.parts for new in shown.get(id(old), [old])])
    return replace(message, content=whole.content, parts=whole.parts)


def _called(file: Image) -> str:
    return f"the file {name!r}" if (name := file_name(file)) else "the file"


def _size(found: _Read) -> int:
    texts = (part if isinstance(part, str) else part.source for part in found.parts)
    return _ENTRY_OVERHEAD + sum(map(sys.getsizeof, texts))
