"""What is refused before any server is asked, and what is read from the model's own files."""

import json
from dataclasses import replace

import pytest

from toolwire.models.checkpoint.files import load_checkpoint
from toolwire.models.engines.remote.child import without_shared_drafts
from toolwire.models.engines.remote.engine import RemoteEngine
from toolwire.models.engines.remote.flags import server_key, server_urls
from toolwire.models.engines.remote.generation_config import stops_and_defaults
from toolwire.models.options import ModelOptions
from toolwire.models.request.errors import LoadError

URL = "http://127.0.0.1:8001"


@pytest.fixture(scope="module")
def checkpoint(stand_in):
    return load_checkpoint(str(stand_in("hermes")))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"engine": "vllm"}, "--engine vllm cannot be used with --engine-url"),
        ({"engine_flags": ["--dtype=half", "-tp", "2"]}, "--dtype, -tp cannot be honoured"),
        ({"engine_urls": ["127.0.0.1:8001"]}, "such as http://host:8000"),
        ({"engine_urls": ["http://127.0.0.1:port"]}, "such as http://host:8000"),
        ({"engine_urls": [f"{URL}/,{URL}"]}, "such as http://host:8000"),
        ({"engine_urls": [URL, f"{URL}/v1/"]}, "twice"),
        ({"engine_urls": URL}, "a list"),
        ({"engine_urls": ["http://me:secret@127.0.0.1"]}, "no user, password or query"),
        ({"engine_api_key": "secret\nmore"}, "printable ASCII"),
    ],
)
def test_what_cannot_be_honoured_is_named(checkpoint, options, words):
    with pytest.raises(LoadError, match=words) as raised:
        RemoteEngine(checkpoint, ModelOptions(**{"engine_urls": [URL]} | options))
    assert "secret" not in str(raised.value)


def test_the_tokenizers_source_may_be_given(checkpoint):
    options = ModelOptions(engine_urls=[URL], engine_flags=["--revision=a", "--trust-remote-code"])
    assert RemoteEngine(checkpoint, options).name == "remote"


def test_a_url_may_end_in_v1_and_have_a_prefix():
    assert server_urls([f"{URL}/", f"{URL}/a/v1"]) == [URL, f"{URL}/a"]


def test_the_flag_overrides_the_keys_variable(monkeypatch):
    monkeypatch.setenv("TOOLWIRE_ENGINE_API_KEY", "dummy\n")
    assert server_key(ModelOptions()) == "dummy"
    assert server_key(ModelOptions(engine_api_key="other")) == "other"


def test_stops_and_defaults_are_the_models_own(checkpoint, tmp_path):
    model = replace(checkpoint, name=str(tmp_path))
    (tmp_path / "config.json").write_text('{"text_config": {"eos_token_id": 5}}')
    assert stops_and_defaults(model, []) == ({2, 5}, {})
    config = {"eos_token_id": [7, 8], "top_k": 20, "top_p": None, "max_new_tokens": 9}
    (tmp_path / "generation_config.json").write_text(json.dumps(config))
    assert stops_and_defaults(model, []) == ({2, 7, 8}, {"top_k": 20, "max_tokens": 9})
    (tmp_path / "generation_config.json").write_text("{")
    with pytest.raises(LoadError, match=r"cannot read generation_config\.json"):
        stops_and_defaults(model, [])


def test_a_childs_generation_flags_apply_here(checkpoint, tmp_path):
    (tmp_path / "generation_config.json").write_text('{"top_k": 20, "max_new_tokens": 9}')
    model = replace(checkpoint, name=str(tmp_path))

    def defaults(*flags):
        return stops_and_defaults(model, flags)[1]

    assert defaults("--generation-config", "vllm") == {}
    assert defaults("--override-generation-config.top_k=3") == {"top_k": 3, "max_tokens": 9}
    assert defaults("--override-generation-config", '{"max_new_tokens": 5}')["most_tokens"] == 5
    assert defaults(f"--generation-config={tmp_path}")["most_tokens"] == 9


@pytest.mark.parametrize(
    ("words", "corpus"),
    [
        (["-sc", '{"method": "suffix"}'], 0),
        (["--speculative-config.method=suffix"], 0),
        (["--spec-method", "suffix"], 0),
        (["-sc", '{"method": "suffix", "suffix_decoding_corpus_tokens": 9}'], 9),
        (["-sc", '{"method": "ngram"}'], None),
    ],
)
def test_a_child_drafts_from_no_other_keys_replies(words, corpus):
    from vllm.utils.argparse_utils import FlexibleArgumentParser

    parser = FlexibleArgumentParser()
    parser.add_argument("--speculative-config", "-sc", type=json.loads)
    parser.add_argument("--spec-method")
    read = parser.parse_args([*words, *without_shared_drafts(words)])
    assert read.speculative_config.get("suffix_decoding_corpus_tokens") == corpus
    assert read.spec_method or read.speculative_config["method"]
