import hashlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolwire.models.peers import ALONE
from toolwire.server import LoadError
from toolwire.server.guards.keys import Keys
from toolwire.server.guards.keys_file import KeysFileError, read_holders
from toolwire.server.settings import Settings

SECRET = "dummy-secret"


def sha256(key):
    return hashlib.sha256(key.encode()).hexdigest()


@pytest.mark.parametrize("key", ["0123", "true", "1e3", "1.10", "0x1F", "12:30", "2027-01-02", "="])
@pytest.mark.parametrize("form", ["a: {key: %s}", "a:\n  key: %s # Ours.\n", "a:\n  key:\n  - %s"])
def test_a_key_stays_as_written(key, form):
    [holder] = read_holders((form % key).encode())
    assert holder.digests == (sha256(key),)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_every_field_is_read(encoding):
    text = (
        f"équipe 1:\r\n  key: [old, 'null']\r\n  sha256: {sha256('new').upper()}\r\n"
        "  admin: Yes\r\n  models: [a, 1.10]\r\n  weight: .5\r\n  max_open_requests: 2\r\n"
        "  tokens-per-minute: 20_000\r\n"
    )
    [holder] = read_holders(text.encode(encoding))
    assert holder.digests == tuple(map(sha256, ["old", "null", "new"]))
    assert (holder.name, holder.admin, holder.models) == ("équipe 1", True, ("a", "1.10"))
    assert (holder.weight, holder.max_open_requests, holder.tokens_per_minute) == (0.5, 2, 20_000)


@pytest.mark.parametrize(
    ("second_line", "named"),
    [
        ("b: {key: SECRET", "not valid YAML"),
        ("b: {key: *SECRET}", "not valid YAML"),
        ("b: {key: !SECRET x}", "in quotes"),
        ("b: {key: \u201cSECRET\u201d}", "visible ASCII"),
        ("b: {key: SECRET\udcff}", "UTF-8"),
        ("b: SECRET", "needs its fields"),
        ("b: {SECRET}", "unknown"),
        ("SECRET: {admin: true}", "no `key`"),
        ("b: {key: }", "`key` takes"),
        ("b: {key: null}", "`key` takes"),
        ("b: {key: []}", "no `key`"),
        ("b: {key: sha256:SECRET}", "`sha256: DIGEST`"),
        ("b: {sha256: SECRET}", "64 hexadecimal"),
        (f"b: {{sha256: {sha256('')}}}", "empty"),
        ("b: {key: first}", "line 1 has the same key"),
        (f"b: {{sha256: {sha256('first')}}}", "line 1 has the same key"),
        ("a: {key: SECRET}", "name is given twice"),
        ("b: {key: x, key: SECRET}", "field is given twice"),
        ("b: {key: x, admin: SECRET}", "true or false"),
        ("b: {key: x, models: SECRET}", "a list"),
        ("b: {key: x, models: }", "a list"),
        ("b: {key: x, weight: 0}", "from 0.001"),
        ("b: {key: x, weight: nan}", "from 0.001"),
        ("b: {key: x, tokens-per-minute: 1.000}", "whole number"),
        ("b: {key: x, max-open-requests: 0}", "above 0"),
        ('"b\\n": {key: SECRET}', "printable"),
    ],
)
def test_a_mistake_is_named_by_its_line_and_never_quoted(second_line, named):
    text = "a: {key: first}\n" + second_line.replace("SECRET", SECRET)
    with pytest.raises(KeysFileError, match=f"line 2: .*{named}") as raised:
        read_holders(text.encode(errors="surrogateescape"))
    assert SECRET not in str(raised.value)


PIECES = [SECRET, "a", "key", "models", "admin", *":,[]{}&*!|>'\"#?%-\\\n \t", ": ", "\n  "]


@given(st.lists(st.sampled_from(PIECES), max_size=12), st.sampled_from(["", "a:\n  key: "]))
def test_any_text_gives_keys_or_an_error_that_does_not_quote_it(pieces, start):
    try:
        holders = read_holders((start + "".join(pieces)).encode())
    except KeysFileError as error:
        assert SECRET not in str(error)
    else:
        assert holders and all(holder.digests for holder in holders)


@pytest.mark.parametrize(
    ("text", "named"), [(None, "cannot be read"), ("", "no key"), ("# All gone.\n{}", "no key")]
)
def test_a_file_without_keys_is_refused_at_the_start(tmp_path, text, named):
    if text is not None:
        (tmp_path / "keys").write_text(text)
    with pytest.raises(LoadError, match=f"--api-keys-file .*keys: .*{named}"):
        Keys(Settings(api_keys_file=tmp_path / "keys"), ALONE)
