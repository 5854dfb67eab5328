"""Records and segments in Redis, which machines share.

`toolwire:version` is the version. A record is the hash `toolwire:response:KEY_DIGEST:ID`, and a
segment the hash `toolwire:segment:HASH`. A segment counts its `users`, which are records and the
segments after it, so that a deletion can take along what nothing else needs. Expiry counts nothing
down: instead, each write renews its whole chain, which so lasts as long as its last record.

A ledger is the one hash `toolwire:ledger:KEY_DIGEST:NAME`, so Redis cannot evict a part of it.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from toolwire.models.request.errors import first_line
from toolwire.server.store.backend import BackendError, BackendFullError, Change, Page
from toolwire.server.store.records import VERSION, check_version

_PATIENCE_SECONDS = 5
_VERSION, _RESPONSE, _SEGMENT = "toolwire:version", "toolwire:response:", "toolwire:segment:"

# Takes the expiry, the record, the chain's ids in one string, and pairs of an id and its data.
_WRITE = """
local expiry, keys, ids, offered, new = tonumber(ARGV[1]), {}, {}, {}, {}
if redis.call('EXISTS', KEYS[1]) == 1 then return false end
for at = 4, #ARGV, 2 do offered[ARGV[at]] = ARGV[at + 1] end
for id in string.gmatch(ARGV[3], '%S+') do
    local at = #ids + 1
    ids[at], keys[at] = id, SEGMENT .. id
    new[at] = redis.call('EXISTS', keys[at]) == 0
    if new[at] and not offered[id] then return at - 1 end
end
redis.call('HSET', KEYS[1], 'last', ids[#ids], 'record', ARGV[2])
redis.call('EXPIRE', KEYS[1], ARGV[1])
for at, key in ipairs(keys) do
    if new[at] then
        redis.call('HSET', key, 'parent', ids[at - 1] or '', 'data', offered[ids[at]])
    end
    if new[at] or new[at + 1] or at == #keys then redis.call('HINCRBY', key, 'users', 1) end
    if redis.call('PTTL', key) < 1000 * expiry then redis.call('EXPIRE', key, ARGV[1]) end
end
return false
"""
_CHAIN = """
local id, ids = redis.call('HGET', KEYS[1], 'last'), {}
while id ~= '' do
    if not id then return false end
    ids[#ids + 1] = id
    id = redis.call('HGET', SEGMENT .. id, 'parent')
end
return table.concat(ids, ' ')
"""
_REMOVE = """
local id = redis.call('HGET', KEYS[1], 'last')
if not id then return 0 end
redis.call('DEL', KEYS[1])
while id and id ~= '' and redis.call('HINCRBY', SEGMENT .. id, 'users', -1) < 1 do
    local key = SEGMENT .. id
    id = redis.call('HGET', key, 'parent')
    redis.call('DEL', key)
end
return 1
"""
_LEDGER = "toolwire:ledger:"
_NOW = "local time = redis.call('TIME'); local now = time[1] * 1000 + math.floor(time[2] / 1000)"
# Takes the first place, and how many entries at most.
_READ_LEDGER = """
local page = redis.call('HMGET', KEYS[1], 'stamp', 'head', 'length', 'changed')
if not page[1] then return false end
page[4] = now - page[4]
for place = tonumber(ARGV[1]), math.min(page[3], ARGV[1] + ARGV[2]) - 1 do
    page[#page + 1] = redis.call('HGET', KEYS[1], place)
end
return page
"""
# Takes the stamp seen, the new one, the expiry, the head, the place to blank, and the entries.
_CHANGE_LEDGER = """
local stamp = redis.call('HGET', KEYS[1], 'stamp') or ''
if stamp ~= ARGV[1] then return stamp == ARGV[2] end
if ARGV[5] ~= '' then
    redis.call('HDEL', KEYS[1], ARGV[5])  -- Once a script has written, a full Redis lets it go on.
    redis.call('HSET', KEYS[1], ARGV[5], '')
end
redis.call('HSET', KEYS[1], 'stamp', ARGV[2], 'changed', now)
if ARGV[4] ~= '' then redis.call('HSET', KEYS[1], 'head', ARGV[4]) end
local length = redis.call('HINCRBY', KEYS[1], 'length', #ARGV - 5)
for at = 6, #ARGV do redis.call('HSET', KEYS[1], length - 1 - #ARGV + at, ARGV[at]) end
return redis.call('EXPIRE', KEYS[1], ARGV[3])
"""


class RedisLedgers:
    def __init__(self, client: redis.Redis) -> None:
        self._client = client
        self._read = client.register_script(_NOW + _READ_LEDGER)
        self._change = client.register_script(_NOW + _CHANGE_LEDGER)

    def read(self, name: str, start: int, most: int | None) -> Page | None:
        with _translated():
            found = self._read([_LEDGER + name], [start, 1 << 40 if most is None else most])
        if not found:
            return None
        stamp, head, length, milliseconds, *entries = found
        return Page(stamp.decode(), head, int(length), milliseconds / 1000, entries)

    def change(self, name: str, seen: str, stamp: str, change: Change) -> bool:
        blanked = "" if change.blanked is None else change.blanked
        fixed = seen, stamp, change.seconds, change.head or b"", blanked
        with _translated():
            return bool(self._change([_LEDGER + name], [*fixed, *change.added]))

    def remove(self, name: str) -> bool:
        with _translated():
            return bool(self._client.delete(_LEDGER + name))


class RedisBackend:
    def __init__(self, url: str, expiry: int) -> None:
        """Raises ValueError or TypeError for a bad URL, in words that may hold parts of it."""
        self._expiry = expiry
        self._client = client = redis.Redis.from_url(
            url,
            protocol=2,
            socket_timeout=_PATIENCE_SECONDS,
            socket_connect_timeout=_PATIENCE_SECONDS,
            # Once, for a connection that died while it was idle. A write may safely come twice.
            retry=Retry(NoBackoff(), 1, (redis.ConnectionError,)),
        )
        self._write, self._chain, self._remove = (
            client.register_script(f"local SEGMENT = '{_SEGMENT}'{script}")
            for script in (_WRITE, _CHAIN, _REMOVE)
        )
        self.ledgers = RedisLedgers(client)
        with _translated():
            client.set(_VERSION, VERSION, nx=True)
            found = client.get(_VERSION) or VERSION
        check_version(int(found))
        self.chain("")  # A server that allows no scripts should show now.

    def write(
        self, name: str, record: bytes, chain: Sequence[str], offered: Mapping[str, bytes]
    ) -> int | None:
        arguments: list[int | str | bytes] = [self._expiry, record, " ".join(chain)]
        for segment_id, data in offered.items():
            arguments += [segment_id, data]
        with _translated():
            missing: int | None = self._write([_RESPONSE + name], arguments)
        return missing

    def record(self, name: str) -> bytes | None:
        with _translated():
            record = self._client.hget(_RESPONSE + name, "record")
        return record if isinstance(record, bytes) else None

    def chain(self, name: str) -> list[str] | None:
        with _translated():
            backwards: bytes | None = self._chain([_RESPONSE + name])
        return backwards.decode().split()[::-1] if backwards else None

    def segments(self, ids: Sequence[str]) -> list[bytes | None]:
        with _translated(), self._client.pipeline(transaction=False) as batch:
            for each in ids:
                batch.hget(_SEGMENT + each, "data")
            return batch.execute()

    def remove(self, name: str) -> bool:
        with _translated():
            return bool(self._remove([_RESPONSE + name]))


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except redis.OutOfMemoryError as error:
        raise BackendFullError(first_line(error)) from None
    except (redis.RedisError, OSError) as error:
        raise BackendError(first_line(error)) from None
