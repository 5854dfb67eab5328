"""Keep conversations. Later releases must go on reading all that is written here.

A conversation is a ledger. Its head is a JSON object with `version`, `created_at` and `metadata`.
An entry has `version` and either an `item`, as the API shows it, or the id of one that was
`deleted`, whose own entry is then empty. So a process reads and validates only what is new to it.
"""

import re
import secrets
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from toolwire.models.bounded_cache import BoundedCache
from toolwire.models.request.conversation import Json
from toolwire.models.request.errors import RequestError
from toolwire.server.dialects.responses.items import Item
from toolwire.server.dialects.shared.body import validated
from toolwire.server.guards.limits import most_values
from toolwire.server.settings import Limits
from toolwire.server.store import records
from toolwire.server.store.access import StoreAccess, not_found
from toolwire.server.store.backend import Change

_ID = re.compile(r"conv_[0-9a-f]{32}")
_ID_PREFIXES = {"message": "msg", "reasoning": "rs", "function_call": "fc"}
_CACHE_BYTES, _COPIES, _BYTES_PER_VALUE, _ITEM_OVERHEAD = 256 << 20, 3, 20, 2000


@dataclass(frozen=True, eq=False)
class KeptItem:
    place: int
    entry: bytes

    @property
    def shown(self) -> Json:
        item: Json = records.load(self.entry)["item"]
        return item

    @cached_property
    def read(self) -> Item:
        return validated(self.shown, Item)


@dataclass(frozen=True, slots=True)
class KeptConversation:
    """At one moment. Requests share it, so none may change it."""

    id: str
    name: str = ""
    stamp: str = ""
    head: Json = field(default_factory=dict)
    items: Mapping[str, KeptItem] = field(default_factory=dict)
    length: int = 0
    last_entry: bytes = b""
    size: int = 0
    memory: int = 0

    @property
    def shown(self) -> Json:
        known = {name: self.head[name] for name in ("created_at", "metadata")}
        return {"id": self.id, "object": "conversation", **known}

    def item(self, item_id: str, param: str | None = None) -> KeptItem:
        if item_id not in self.items:
            raise not_found("item", item_id, param, "item_not_found")
        return self.items[item_id]

    def then(self, entries: Sequence[bytes]) -> "KeptConversation":
        if not entries:
            return self
        items, size, memory = dict(self.items), self.size, self.memory
        for place, entry in enumerate(entries, self.length):
            fields = records.load(entry) if entry else {}
            if "item" in fields:
                items[fields["item"]["id"]] = KeptItem(place, entry)
                size, memory = size + len(entry), memory + _memory(entry)
            elif gone := items.pop(fields.get("deleted", ""), None):
                size, memory = size - len(gone.entry), memory - _memory(gone.entry)
        length, last = self.length + len(entries), entries[-1]
        return replace(self, items=items, length=length, last_entry=last, size=size, memory=memory)


class Conversations:
    """These methods block. Items come in the shape that the API shows, but may lack an id."""

    def __init__(self, access: StoreAccess, limits: Limits) -> None:
        self._access, self._limits = access, limits
        self._known: BoundedCache[tuple[str, str], KeptConversation] = BoundedCache(
            _CACHE_BYTES, lambda kept: kept.memory + _ITEM_OVERHEAD
        )

    def create(self, key: str, metadata: Json, items: Sequence[Json]) -> KeptConversation:
        head = {"created_at": int(time.time()), "metadata": metadata}
        new = KeptConversation(f"conv_{secrets.token_hex(16)}", head=head)
        self.check_room(new, items)
        change = self._change(records.dump(head), _entries(_with_ids(items, new)))
        self._access.change(f"{key}:{new.id}", "", change)
        return new

    def get(self, key: str, conversation_id: str, param: str | None = None) -> KeptConversation:
        kept = self._known.get((key, conversation_id)) or KeptConversation(conversation_id)
        start = max(kept.length - 1, 0)
        found = _ID.fullmatch(conversation_id) and self._access.find(key, conversation_id, start)
        if not found:
            self._known.pop((key, conversation_id))
            raise not_found("conversation", conversation_id, param, "conversation_not_found")
        name, page = found
        if kept.length and page.entries[:1] not in ([kept.last_entry], [b""]):
            # The database has lost writes in a crash.
            self._known.pop((key, conversation_id))
            return self.get(key, conversation_id, param)
        with self._access.failing_as("the conversation could not be read"):
            kept = kept.then(page.entries[kept.length - start :])
            kept = replace(kept, name=name, stamp=page.stamp, head=records.load(page.head))
        self._known.put((key, conversation_id), kept, key)
        return kept

    def update(self, key: str, conversation_id: str, metadata: Json) -> KeptConversation:
        def change(kept: KeptConversation) -> Change:
            return self._change(records.dump(kept.head | {"metadata": metadata}))

        kept = self._apply(key, conversation_id, change)
        return replace(kept, head=kept.head | {"metadata": metadata})

    def delete(self, key: str, conversation_id: str) -> None:
        self._known.pop((key, conversation_id))
        names = self._access.names(key, conversation_id) if _ID.fullmatch(conversation_id) else ()
        if not any(map(self._access.remove, names)):
            raise not_found("conversation", conversation_id, None, "conversation_not_found")

    def add(
        self, key: str, conversation_id: str, items: Sequence[Json], is_checked: bool = False
    ) -> list[Json]:
        """All together, after whatever others have added. Gives them with their ids."""
        added: list[Json] = []

        def change(kept: KeptConversation) -> Change:
            if not is_checked:
                self.check_room(kept, items)
            added[:] = _with_ids(items, kept)
            return self._change(added=_entries(added))

        self._apply(key, conversation_id, change)
        return added

    def delete_item(self, key: str, conversation_id: str, item_id: str) -> KeptConversation:
        def change(kept: KeptConversation) -> Change:
            noted = self._change(added=[records.dump({"deleted": item_id})])
            return noted._replace(blanked=kept.item(item_id).place)

        return self._apply(key, conversation_id, change)

    def check_room(self, kept: KeptConversation, items: Sequence[Json]) -> None:
        """A conversation holds what one request could."""
        count, megabytes = self._limits.max_messages, self._limits.max_body_mb
        if len(kept.items) + len(items) > count:
            limit = f"{count} items (--max-messages)"
        elif kept.size + sum(map(len, _entries(items))) > megabytes << 20:
            limit = f"{megabytes} MiB (--max-body-mb)"
        else:
            return
        message = f"the conversation would have more than {limit}: delete items, or begin another"
        raise RequestError(message, "conversation", "limit_exceeded")

    def _apply(
        self, key: str, conversation_id: str, change: Callable[[KeptConversation], Change]
    ) -> KeptConversation:
        """If another writer came first, the change is made anew. Gives what it was made of."""
        while True:
            kept = self.get(key, conversation_id)
            if self._access.change(kept.name, kept.stamp, change(kept)):
                return kept

    def _change(self, head: bytes | None = None, added: Sequence[bytes] = ()) -> Change:
        return Change(self._access.expiry, head, added, is_pinned=True)


def _with_ids(items: Sequence[Json], kept: KeptConversation) -> list[Json]:
    """An item keeps its own id, unless that is taken."""
    named: dict[str, Json] = {}
    for item in items:
        name = item.get("id")
        if not name or name in named or name in kept.items:
            name = f"{_ID_PREFIXES.get(item['type'], 'item')}_{secrets.token_hex(16)}"
        named[name] = item | {"id": name}
    return list(named.values())


def _entries(items: Sequence[Json]) -> list[bytes]:
    return [records.dump({"item": item}) for item in items]


def _memory(entry: bytes) -> int:
    return _COPIES * len(entry) + _BYTES_PER_VALUE * most_values(entry) + _ITEM_OVERHEAD
