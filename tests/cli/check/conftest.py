import pytest

from toolwire.cli import main


@pytest.fixture
def check(capsys, monkeypatch):
    """check(URL, FLAGS): the exit status, standard output and standard error."""
    for name in "TOOLWIRE_API_KEY", "FORCE_COLOR", "TTY_COMPATIBLE":
        monkeypatch.delenv(name, raising=False)
    return lambda url, *flags: (main(["check", "--base-url", url, *flags]), *capsys.readouterr())
