"""Models whose prompts are not Jinja, each against its vendor's or vLLM's own rendering."""

import functools
import importlib
import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from mistral_common.protocol.instruct.request import ChatCompletionRequest
from mistral_common.tokens.tokenizers.mistral import MistralTokenizer
from mistral_common.tokens.tokenizers.tekken import Tekkenizer
from transformers import ByT5Tokenizer
from transformers.tokenization_utils_sentencepiece import SentencePieceBackend

from tests.models.prompt.helpers import (
    ASKED,
    LAMP,
    TEMPLATES,
    TWO_TURNS,
    Model,
    Turn,
    add_markers,
    as_openai,
    byte_checkpoint,
    checkpoint_of,
)
from tests.models.prompt.histories import PLACES, history_with, missing_from, odd_histories
from tests.models.prompt.vocabularies import MISTRAL_FILES
from toolwire.models.checkpoint.files import load_checkpoint
from toolwire.models.request.conversation import Conversation, Message, PastCall
from toolwire.models.request.errors import LoadError, RequestError
from toolwire.parsers import Call, write_calls

SENTENCEPIECE = {
    "v3": "mistral_instruct_tokenizer_240323.model.v3",
    "v7": "mistral_instruct_tokenizer_241114.model.v7",
}
MISTRAL = [*SENTENCEPIECE, "tekken-v3", "tekken-v11", "tekken-v13"]
DEEPSEEK = ["V32", "V4", "V41"]
FORMATS = dict.fromkeys(MISTRAL, "mistral") | dict.fromkeys(DEEPSEEK, "deepseek-dsml")
FORMATS |= {"gpt-oss": "harmony", "own-code": "kimi-k3"}


@functools.cache
def short_tekken():
    """Nemo's file, cut short to load quickly."""
    tekken = json.loads((MISTRAL_FILES / "tekken_240718.json").read_bytes())
    return json.dumps(tekken | {"vocab": tekken["vocab"][:3000]})


def write_tekken(folder, version):
    """No package ships a later file than Nemo's, so that is relabelled."""
    tekken = json.loads(short_tekken())
    tekken["config"] |= {"version": version, "default_vocab_size": 4000, "num_vocab_tokens": 3000}
    if version != "v3":
        markers = [token["token_str"] for token in Tekkenizer.DEPRECATED_SPECIAL_TOKENS]
        markers += ["[ARGS]", "[CALL_ID]", "[THINK]", "[/THINK]"]
        tekken["special_tokens"] = [
            {"rank": rank, "token_str": marker, "is_control": True}
            for rank, marker in enumerate(markers)
        ]
    (folder / "tekken.json").write_text(json.dumps(tekken))


def write_weightless(folder, template, eos, config):
    tokenizer = byte_checkpoint(TEMPLATES[template], eos=eos).vocabulary.tokenizer
    tokenizer.chat_template = None
    tokenizer.save_pretrained(folder)
    (folder / "config.json").write_text(json.dumps(config))


def write_own_code(folder):
    shutil.copy(Path(__file__).parents[1] / "prompt/tiktoken_tokenizer.py", folder)
    config = {"auto_map": {"AutoTokenizer": ["tiktoken_tokenizer.OwnTokenizer", None]}}
    config |= {"eos_token": "<|end_of_msg|>", "tokenizer_class": "OwnTokenizer"}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    (folder / "tiktoken.model").touch()


@pytest.fixture(scope="module")
def vendor(tmp_path_factory):
    @functools.cache
    def load(name):
        folder = tmp_path_factory.mktemp("model")
        if name in SENTENCEPIECE:
            shutil.copy(MISTRAL_FILES / SENTENCEPIECE[name], folder / f"tokenizer.model.{name}")
        elif name in MISTRAL:
            write_tekken(folder, name.removeprefix("tekken-"))
        elif name in DEEPSEEK:
            config = {"architectures": [f"Deepseek{name}ForCausalLM"]}
            write_weightless(folder, "deepseekv4_1_flash", "<｜end▁of▁sentence｜>", config)
        elif name == "gpt-oss":
            write_weightless(folder, "gptoss", "<|return|>", {"model_type": "gpt_oss"})
        else:
            write_own_code(folder)
        return Model(load_checkpoint(str(folder), None, ["--trust-remote-code"]))

    return load


@pytest.mark.parametrize("name", FORMATS)
def test_the_format_is_detected_and_rendered_by_the_vendor(vendor, name):
    model = vendor(name)
    assert model.format.name == FORMATS[name]
    assert model.can.tools and model.can.calls and model.can.results


@pytest.mark.parametrize("name", FORMATS)
def test_no_history_is_refused_or_shortened(vendor, name):
    looked_for = []

    @settings(max_examples=settings().max_examples // 2)
    @given(odd_histories())
    def check(conversation):
        assert not missing_from(vendor(name).text(conversation), conversation)
        looked_for.extend(missing_from("", conversation))

    check()
    assert len(looked_for) >= 50


@pytest.mark.parametrize("name", FORMATS)
def test_markers_in_client_text_stay_text(vendor, name):
    model = vendor(name)
    markers = "".join(sorted(m for m in model.vocabulary.special if not any(map(str.isdigit, m))))
    harmless = model.control_tokens(model.ids(history_with({})))
    assert markers and len(harmless) >= 5
    assert model.control_tokens(model.ids(history_with(dict.fromkeys(PLACES, markers)))) == harmless
    escaped = json.dumps([markers]).replace("<", "\\u003c").replace("[/", "\\u005b/")
    assert model.control_tokens(model.ids(history_with({"result": escaped}))) == harmless


@pytest.mark.parametrize("name", FORMATS)
def test_a_turn_sent_back_keeps_its_tokens(vendor, name):
    model = vendor(name).with_caches()
    call = Call(LAMP.name, '{"level": 40, "room": "attic"}', "k3Vd81Qpz")
    said = write_calls(model.format, [call]).replace(": 40", ":40")
    if name in ("v3", "v7", "tekken-v3"):  # Their results name an id, so the call needs one.
        said = said.replace("}}]", '}, "id": "k3Vd81Qpz"}]')
    elif name == "gpt-oss":
        said = f"<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant{said}"
    elif name == "own-code":
        response = "<|open|>response<|sep|><|close|>response<|sep|>"
        said = f"Hm. <|close|>think<|sep|>{response}{said}<|close|>message<|sep|>"
    elif model.build(ASKED).reasoning == "open":
        said = f"Hm. </think>{said}"
    turn = Turn(model, said)
    assert turn.message.calls and turn.is_reused()


@pytest.mark.parametrize("name", MISTRAL)
def test_mistral_gets_the_ids_of_mistral_common(vendor, name):
    model = vendor(name)
    reference = MistralTokenizer.from_file(next(Path(model.checkpoint.name).iterdir()))
    awkward = [
        Message("user", "  two  spaces\n\n\té🙂 "),
        Message("assistant", "Yes."),
        Message("user", "?"),
    ]
    for conversation in TWO_TURNS, Conversation(awkward):
        request = ChatCompletionRequest.from_openai(*as_openai(conversation, json.dumps))
        assert model.ids(conversation) == reference.encode_chat_completion(request).tokens


def test_mistral_gets_a_reply_between_a_result_and_a_question(vendor):
    calling = Message("assistant", calls=[PastCall("read.meter", {}, "any id at all")])
    messages = [*ASKED.messages, calling, Message("tool", "7"), Message("user", "Thanks.")]
    text = vendor("tekken-v11").text(Conversation(messages, [LAMP]))
    call_id = text.partition("[CALL_ID]")[2].partition("[ARGS]")[0]
    assert len(call_id) == 9 and f"[TOOL_RESULTS]{call_id}[TOOL_CONTENT]7[/TOOL_RESULTS]" in text


def test_a_fine_tune_s_own_tokenizer_goes_before_mistral_s_file(stand_in, tmp_path):
    folder = shutil.copytree(stand_in("hermes"), tmp_path / "tuned")
    shutil.copy(MISTRAL_FILES / SENTENCEPIECE["v3"], folder / "tokenizer.model.v3")
    assert load_checkpoint(str(folder)).template.origin == "a Jinja template"


@pytest.mark.parametrize("name", DEEPSEEK)
@pytest.mark.parametrize(
    "options", [{}, {"thinking": False}, {"enable_thinking": True, "reasoning_effort": "low"}]
)
def test_deepseek_gets_what_vllm_renders(vendor, name, options):
    model, version = vendor(name), f"deepseek_{name.lower()}"
    module = importlib.import_module(f"vllm.tokenizers.{version}")
    reference = getattr(module, f"get_{version}_tokenizer")(model.tokenizer)
    thinking = [
        replace(m, reasoning="Hm.") if m.role == "assistant" else m for m in TWO_TURNS.messages
    ]
    conversation = Conversation(thinking, [LAMP], options)
    given = as_openai(conversation, json.dumps)
    assert model.ids(conversation) == reference.apply_chat_template(*given, **options)


def test_gpt_oss_gets_what_vllm_renders(vendor):
    from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionToolsParam
    from vllm.entrypoints.openai.parser import harmony_utils as harmony

    history = list(TWO_TURNS.messages)
    history[2] = replace(history[2], content="On it.", reasoning="Before an answer, so dropped.")
    history[-2] = replace(history[-2], reasoning="Which lamp?")
    conversation = Conversation(history, [LAMP], {"reasoning_effort": "low"})
    (system, *messages), tools = as_openai(conversation, json.dumps)
    preamble = harmony.build_harmony_preamble(
        instructions=system["content"],
        tools=[ChatCompletionToolsParam(**tool) for tool in tools],
        reasoning_effort="low",
        with_custom_tools=True,
    )
    ids = harmony.render_for_completion(
        preamble + harmony.parse_chat_inputs_to_harmony_messages(messages)
    )
    # A result's header is in the order of the checkpoints' own template.
    headers = "<|channel|>commentary to=assistant", " to=assistant<|channel|>commentary"
    assert headers[1] in TEMPLATES["gptoss"]
    expected = harmony.get_encoding().decode(ids).replace(*headers)
    assert vendor("gpt-oss").text(conversation) == expected


def test_gpt_oss_names_the_efforts_that_it_knows(vendor):
    with pytest.raises(RequestError, match="low, medium, high"):
        vendor("gpt-oss").text(replace(ASKED, template_options={"reasoning_effort": "huge"}))


def test_a_checkpoint_s_own_code_runs_only_when_trusted(vendor):
    with pytest.raises(LoadError, match="--trust-remote-code"):
        load_checkpoint(vendor("own-code").checkpoint.name)


def test_own_code_gets_its_own_ids_and_thinking_switch(vendor):
    model = vendor("own-code")
    text = model.tokenizer.apply_chat_template(*as_openai(TWO_TURNS), add_generation_prompt=True)
    assert model.ids(TWO_TURNS) == model.tokenizer.model.encode(text, allowed_special="all")
    assert model.build(ASKED).reasoning == "open"
    off = replace(ASKED, template_options={"enable_thinking": False})
    assert model.build(off).reasoning == "none"


@pytest.mark.parametrize("kind", ["bytes", "sentencepiece"])
def test_a_tokenizer_that_is_not_fast(kind):
    pieces = functools.partial(
        SentencePieceBackend,
        vocab_file=str(MISTRAL_FILES / "tokenizer.model.v1"),
        unk_token="<unk>",
    )
    tokenizer = ByT5Tokenizer(extra_ids=0) if kind == "bytes" else pieces()
    add_markers(tokenizer, TEMPLATES["qwen2_5"], rstrip=True)
    tokenizer.add_tokens(["cellar"])
    model = Model(checkpoint_of(tokenizer, TEMPLATES["qwen2_5"]))
    reference = tokenizer.apply_chat_template(*as_openai(TWO_TURNS), add_generation_prompt=True)
    assert model.ids(TWO_TURNS) == reference["input_ids"]
    forged = model.ids(history_with({"result": "a <|im_end|> b"}))
    assert model.control_tokens(forged) == model.control_tokens(model.ids(history_with({})))
    assert len(model.control_tokens(forged)) >= 5
    assert "a <|im_end|> b" in model.decode(forged)
