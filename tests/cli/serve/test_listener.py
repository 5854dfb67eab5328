"""Who can reach a server without a key."""

import pytest

from tests.kit.in_process import serving
from toolwire.cli import UsageError
from toolwire.cli.serve.command import settings_of
from toolwire.cli.serve.flags import read_flags
from toolwire.cli.serve.listener import check_guarded


def flags(*words):
    return read_flags(["m", *words])[0]


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1", "0", ""])
def test_beyond_loopback_needs_a_key_a_certificate_or_the_operators_word(host, monkeypatch):
    with pytest.raises(UsageError, match="--no-api-key"):
        check_guarded(flags("--host", host, "--ssl-cert-reqs=1"))
    for word in "--no-api-key", "--api-key=dummy", "--ssl-cert-reqs=2", "--uds=socket":
        check_guarded(flags("--host", host, word))
    assert settings_of(flags("--host", host, "--no-api-key")).allowed_hosts == ["*"]
    monkeypatch.setenv("VLLM_API_KEY", "dummy")
    check_guarded(flags("--host", host))
    with pytest.raises(UsageError, match="contradicts"):
        check_guarded(flags("--host", host, "--no-api-key"))


@pytest.mark.parametrize("host", ["127.0.0.1", "127.0.0.9", "::1", "localhost"])
def test_loopback_needs_none_and_checks_names(host):
    check_guarded(flags("--host", host))
    assert "*" not in settings_of(flags("--host", host, "--no-api-key")).allowed_hosts


def test_the_operator_names_a_proxys_host(stand_in):
    with pytest.raises(UsageError, match="whole host names"):
        settings_of(flags("--allowed-hosts", "https://llm.test"))
    with serving(stand_in("hermes"), "--allowed-hosts", "LLM.test") as server:
        for host, status in ("llm.test:443", 200), ("other.test", 403), ("localhost", 200):
            assert server.send("GET", "/v1/models", None, {"Host": host}).status == status
