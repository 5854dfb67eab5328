"""The cases through the server, on every stand-in."""

import functools
import json

import pytest
from tokenizers import Tokenizer

from tests.kit import cases
from tests.kit.in_process import serving
from tests.kit.server import running

FAMILIES = ["hermes", "qwen-xml", "llama-json", "glm", "gemma", "lfm2"]
DELIVERIES = [(False, 1), (True, 1), (True, 7)]
tokenizer_in = functools.cache(Tokenizer.from_file)


@pytest.fixture(params=FAMILIES)
def served(request, shared_server):
    return request.param, shared_server(request.param)


def outputs(family, *names):
    # FunctionGemma's markers are not in the Gemma stand-in's template.
    listed = cases.load(*names)
    return [c for c in listed if c["family"] == family and not c["id"].endswith("/functiongemma")]


def check_output(server, case):
    tokenizer = tokenizer_in(f"{server.model}/tokenizer.json")
    length = len(tokenizer.encode(case["output"], add_special_tokens=False))
    expect, cut = case["expect"], case["finish"] == "length"
    thinking = bool(case.get("prompt_opens_reasoning") or expect["reasoning"])
    for stream, per_step in DELIVERIES:
        reply = server.chat(
            messages=[{"role": "user", "content": server.cue(case["output"], per_step=per_step)}],
            tools=case["tools"],
            stream=stream,
            max_tokens=length if cut else length + 8,
            chat_template_kwargs={"enable_thinking": thinking},
        )
        where = case["id"], stream, per_step
        assert reply.error is None, where
        assert reply.content == (expect["content"] or ""), where
        assert reply.reasoning == (expect["reasoning"] or ""), where
        whole = len(expect["tool_calls"])
        calls = [
            {"name": c["name"], "arguments": json.loads(c["arguments"])}
            for c in reply.calls[:whole]
        ]
        assert cases.same_json(calls, expect["tool_calls"]), where
        for unfinished in reply.calls[whole:]:
            assert cut and stream, where
            with pytest.raises(json.JSONDecodeError):
                json.loads(unfinished["arguments"])
        assert reply.finish == ("length" if cut else "tool_calls" if whole else "stop"), where


def test_the_format_is_detected(served):
    family, server = served
    assert f"Tool format: {family}, because" in server.log()


def test_well_formed_outputs_pass_the_grammar_and_the_parser(served):
    family, server = served
    listed = outputs(family, "well-formed")
    assert listed
    for case in listed:
        check_output(server, case)


def test_outputs_that_a_grammar_must_admit(shared_server):
    listed = [case for family in FAMILIES for case in outputs(family, "admitted", "admitted-3")]
    assert len(listed) >= 10
    for case in listed:
        check_output(shared_server(case["family"]), case)


@pytest.mark.parametrize("family", FAMILIES)
def test_outputs_from_bug_reports_are_read(stand_in, family):
    listed = outputs(family, "from-reports", "from-reports-2", "from-reports-3")
    assert listed
    with serving(stand_in(family), "--tool-strict-level", "auto") as server:
        for case in listed:
            check_output(server, case)


@pytest.mark.parametrize(
    ("parser", "family"),
    [
        ("inkling", "inkling"),
        ("minicpm5", "minicpm5"),
        ("minimax_m3", "minimax-m3"),
    ],
)
def test_a_parser_s_name_serves_its_family_where_no_marker_is_a_token(stand_in, parser, family):
    listed = [case for case in outputs(family, "more-families") if case["kind"] != "format-drift"]
    assert listed
    with serving(stand_in("hermes"), "--tool-call-parser", parser) as server:
        for case in listed:
            check_output(server, case)


@pytest.fixture
def engine(request, stand_in, tmp_path):
    if request.param != "transformers":
        yield request.getfixturevalue(f"on_{request.param}")
        return
    from tests.kit import scripted_weights

    model = scripted_weights.write(stand_in("hermes"), tmp_path / "model")
    env = {"HF_MODULES_CACHE": str(tmp_path / "modules")}
    with running(model, "--engine", "transformers", "--trust-remote-code", env=env) as server:
        yield server


@pytest.mark.parametrize("engine", ["vllm", "remote", "transformers"], indirect=True)
def test_outputs_pass_through_each_real_engine(engine):
    listed = outputs("hermes", "well-formed", "admitted", "admitted-3")
    assert len(listed) >= 16
    for case in listed:
        check_output(engine, case)


def test_requests_are_admitted_or_refused(served):
    _, server = served
    for case in cases.load("requests"):
        reply = server.chat(**case["body"] | {"stream": True, "stream_options": None})
        # No script fits a forced form, so there the grammar has to stop the default one.
        forced = case["body"].get("tool_choice") not in (None, "auto", "none")
        if case["expect_status"] == 200 and (forced or "response_format" in case["body"]):
            assert reply.error["code"] == "engine_error", case["id"]
        else:
            assert reply.status == case["expect_status"], (case["id"], reply.error)
