import asyncio
import datetime
import json
import threading
from collections import Counter
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from pydantic import BaseModel, Field
from pydantic_core import to_json

from benchmarks.accuracy import typed_questions, typed_scoring
from benchmarks.accuracy.asking import ask_all
from benchmarks.accuracy.comparing import answer
from benchmarks.accuracy.questions import BFCL_VERSION, CATEGORIES, convert, sample, schema
from benchmarks.accuracy.report import report
from benchmarks.accuracy.results import Reply, Results, Settings
from benchmarks.accuracy.scoring import score

SETTINGS = Settings("http://127.0.0.1:1/v1", "model", BFCL_VERSION, 0, 256, thinking=False)
INTEGER, FLOAT, STRING = ({"type": name} for name in ("integer", "float", "string"))


def question(*answers, described=INTEGER, required=(), name="q", category="parallel"):
    """A question in BFCL's form about `lamp.dim(x, fade)`."""
    properties = {"x": described, "fade": INTEGER}
    parameters = {"type": "dict", "properties": properties, "required": list(required)}
    row = {
        "id": name,
        "question": [[{"role": "user", "content": name}]],
        "function": [{"name": "lamp.dim", "description": "Dim.", "parameters": parameters}],
    }
    return convert(row, category, [{"lamp.dim": answer} for answer in answers])


def reply(*calls, name="q"):
    return Reply(name, calls=[{"name": "lamp_dim", "arguments": json.dumps(c)} for c in calls])


def array(items):
    return {"type": "array", "items": items}


def test_bfcl_types_become_json_schema_at_every_depth():
    point = {"type": "dict", "properties": {"type": FLOAT, "optional": {"type": "any"}}}
    converted = schema({"type": "tuple", "items": point, "optional": True, "maxItems": 2})
    assert converted == {
        "type": "array",
        "items": {"type": "object", "properties": {"type": {"type": "number"}, "optional": {}}},
        "maxItems": 2,
    }
    Draft202012Validator.check_schema(converted)


POOL = [question(name=f"{c}_{n}", category=c) for c in CATEGORIES for n in range(12)]


@given(st.integers(1, len(POOL)), st.integers())
def test_a_sample_is_balanced_and_begins_any_larger_one(count, seed):
    drawn = sample(POOL, count, seed)
    sizes = Counter(q.category for q in drawn)
    assert len({q.id for q in drawn}) == count
    assert {sizes[category] for category in CATEGORIES} <= {count // 5, count // 5 + 1}
    assert sample(POOL[::-1], len(POOL), seed)[:count] == drawn


def test_the_seed_picks_the_sample_and_the_pool_limits_it():
    assert sample(POOL, 10, 0) != sample(POOL, 10, 1)
    with pytest.raises(ValueError, match="61 of 60"):
        sample(POOL, 61, 0)


@pytest.mark.parametrize(
    ("described", "accepted", "right", "wrong"),
    [
        (INTEGER, [1, 2], [1, 2], [3, 1.0, "1", True, None]),
        (FLOAT, [2.0], [2, 2.0], [2.5, "2.0"]),
        ({"type": "boolean"}, [True], [True], [1, "true", False]),
        (STRING, ["New York, NY"], ["new_york ny."], ["New York", 5]),
        (array(STRING), [["a b", "c"]], [["AB", "c"]], [["c", "a b"], ["a b"], "a b"]),
        (array(FLOAT), [[1.0, 2.5]], [[1.0, 2.5]], [[1, 2.5]]),
        (array(INTEGER), ["my_list"], ["my_list"], ["My List", [1]]),
        (
            {"type": "dict"},
            [{"a": ["b c"], "d": [1, ""]}],
            [{"a": "BC"}, {"d": 1, "a": "b c"}],
            [{"d": 1}, {"a": "b c", "e": 1}, {"a": "b c", "d": 2}],
        ),
        (
            array({"type": "dict"}),
            [[{"a": [1]}, {"a": [2]}], ""],
            [[{"a": 1}, {"a": 2}]],
            [[{"a": 2}, {"a": 1}], [{"a": 1}], [1, 2]],
        ),
    ],
)
def test_values_match_by_bfcl_rules(described, accepted, right, wrong):
    asked = question({"x": accepted}, described=described)
    marks = [score(asked, reply({"x": value}))["correct"] for value in right + wrong]
    assert marks == [1] * len(right) + [0] * len(wrong)


@pytest.mark.parametrize(
    ("asked", "calls", "correct"),
    [
        (question({"x": [1], "fade": [0, ""]}), [{"x": 1}], 1),
        (question({"x": [1], "fade": [0]}), [{"x": 1}], 0),
        (question({"x": [1], "fade": [0, ""]}, required=["fade"]), [{"x": 1}], 0),
        (question({"x": [1]}), [{"x": 1, "fade": 0}], 0),
        (question({"x": [1]}), [{"x": 1}, {"x": 1}], 0),
        (question({"x": [1]}), [], 0),
        (question({"x": [1]}, {"x": [2]}), [{"x": 2}, {"x": 1}], 1),
        (question({"x": [1]}, {"x": [1]}), [{"x": 1}], 0),
        (question(), [], 1),
        (question(), [{"x": 1}], 0),
    ],
)
def test_exactly_the_wanted_calls_and_arguments_are_correct(asked, calls, correct):
    assert score(asked, reply(*calls))["correct"] == correct


@pytest.mark.parametrize(
    ("name", "arguments", "verdict"),
    [
        ("lamp_dim", '{"x": 7}', "valid"),
        ("lamp_off", '{"x": 1}', "undeclared name"),
        ("lamp_dim", '{"x": 1', "not a JSON object"),
        ("lamp_dim", '{"x": NaN}', "not a JSON object"),
        ("lamp_dim", "[1]", "not a JSON object"),
        ("lamp_dim", '{"x": "1"}', "breaks the schema"),
        ("lamp_dim", "{}", "breaks the schema"),
    ],
)
def test_each_call_gets_one_verdict(name, arguments, verdict):
    said = Reply("q", calls=[{"name": name, "arguments": arguments}])
    counts = score(question({"x": [1]}, required=["x"]), said)
    assert counts == {"questions": 1, "calls": 1, verdict: 1}


@pytest.mark.parametrize(
    ("content", "leaks"),
    [
        ("<tool_call>\n{", 1),
        ("Done.<|im_end|>", 1),
        ("<｜tool▁calls▁begin｜>", 1),
        ('{"name": "lamp_dim", "arguments": {}}', 1),
        ("[lamp_dim(x=1)]", 1),
        ("`lamp_dim` cannot tell whether a < b or b > |c|.", 0),
    ],
)
def test_markup_in_content_is_counted(content, leaks):
    assert score(question(), Reply("q", content))["leaked markup"] == leaks


def test_a_failed_request_is_not_a_right_refusal_to_call():
    assert score(question(), Reply("q", error="500")) == {"questions": 1, "request failed": 1}


class Endpoint(BaseHTTPRequestHandler):
    """Makes one call, or fails with the status that `server.failing` has for the question."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.bodies.append(body)
        call = {"type": "function", "function": {"name": "lamp_dim", "arguments": '{"x": 1}'}}
        choice = {"message": {"tool_calls": [call]}, "finish_reason": "tool_calls"}
        if "response_format" in body:
            choice = {"message": {"content": '{"day": "4 March"}'}, "finish_reason": "stop"}
        self.send_response(self.server.failing.get(body["messages"][0]["content"], 200))
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [choice]}).encode())


@pytest.fixture
def run():
    """run(PATH, NAMES, NAME=STATUS...): the bodies of the requests that one run sent."""
    with HTTPServer(("127.0.0.1", 0), Endpoint) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()

        def ask(path, names, **failing):
            server.bodies, server.failing = [], failing
            url = f"http://127.0.0.1:{server.server_port}/v1"
            client = openai.AsyncOpenAI(base_url=url, api_key="dummy", max_retries=0)
            questions = [question(name=each) if isinstance(each, str) else each for each in names]
            asyncio.run(ask_all(client, questions, Results.resume(path, SETTINGS), 1))
            return server.bodies

        yield ask
        server.shutdown()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "results.jsonl"


def test_a_request_is_greedy_and_without_thinking(run, path):
    (body,) = run(path, "a")
    assert (body["temperature"], body["max_completion_tokens"]) == (0, 256)
    assert body["chat_template_kwargs"] == {"enable_thinking": False}
    assert body["tools"][0]["function"]["name"] == "lamp_dim"
    assert Results.read(path).replies["a"].calls == reply({"x": 1}).calls


@pytest.mark.parametrize(("lost_bytes", "repeated"), [(0, "bd"), (1, "bd"), (9, "bcd")])
def test_a_run_resumes_with_what_failed_was_torn_or_is_new(run, path, lost_bytes, repeated):
    run(path, "abc", b=500)
    path.write_bytes(path.read_bytes()[: path.stat().st_size - lost_bytes])
    assert [body["messages"][0]["content"] for body in run(path, "abcd")] == list(repeated)
    assert all(map(Results.read(path).answered, "abcd"))
    assert run(path, "abcd") == []


def test_a_wrong_key_ends_the_run_and_keeps_the_answers(run, path):
    with pytest.RaisesGroup(openai.AuthenticationError):
        run(path, "abc", b=401)
    assert list(Results.read(path).replies) == ["a"]


def test_settings_bind_from_the_first_answer(path):
    Results.resume(path, replace(SETTINGS, model="typo")).add(Reply("a", error="400"))
    Results.resume(path, SETTINGS).add(Reply("a"))
    with pytest.raises(ValueError, match="max_tokens 256 against 512"):
        Results.resume(path, replace(SETTINGS, max_tokens=512))
    assert Results.read(path).replies == {"a": Reply("a")}


@pytest.mark.parametrize("text", ["notes", "notes\n", "[]\n", '{"a": 1}\n', '{"version": 2}\n'])
def test_another_kind_of_file_is_refused_and_left_alone(path, text):
    path.write_text(text)
    with pytest.raises(ValueError, match="no results file of version 1"):
        Results.resume(path, SETTINGS)
    assert path.read_text() == text


def test_a_comparison_counts_shared_questions_and_lists_those_that_differ(tmp_path):
    questions = [question({"x": [1]}, name=name) for name in ("same", "differs", "alone")]
    first = Results.resume(tmp_path / "first", SETTINGS)
    second = Results.resume(tmp_path / "second", replace(SETTINGS, seed=1))
    for asked in questions:
        first.add(reply({"x": 1}, name=asked.id))
    second.add(reply({"x": 1}, name="same"))
    second.add(reply({"x": "1"}, name="differs"))

    lines = [" ".join(line.split()) for line in report(questions, [first, second]).splitlines()]
    assert "| correct: parallel | 2/2 | 1/2 |" in lines
    assert "| valid: all | 2/2 | 1/2 |" in lines
    assert "| breaks the schema | 0 | 1 |" in lines
    assert "The settings differ: seed 0 against 1" in lines
    assert [asked.id for asked in questions if asked.id in lines] == ["differs"]


def test_a_comparison_names_the_questions_that_the_first_run_loses_with_raw_outputs(tmp_path):
    questions = [question({"x": [1]}, name=name) for name in "ab"]
    answers = {"ours": (2, 1), "held": (1, 2), "free": (2, 1)}
    runs = [Results.resume(tmp_path / f"{label}.jsonl", SETTINGS) for label in answers]
    for run, (label, values) in zip(runs, answers.items(), strict=True):
        for name, x in zip("ab", values, strict=True):
            prompt = "other" if (label, name) == ("free", "b") else "same"
            run.add(replace(reply({"x": x}, name=name), prompt=prompt, output=f"<{label}>"))

    lines = report(questions, [Results.read(run.path) for run in runs]).splitlines()
    assert "Correct in held and not in ours: 1 a" in lines
    assert "Correct in ours and not in held: 1 b" in lines
    assert "Correct in free and not in ours: 0" in lines
    assert "Other prompts in free than in ours: 1 b" in lines
    assert "    raw: '<held>'" in lines


def test_a_comparison_starts_no_server_whose_answers_it_has(path):
    Results.resume(path, replace(SETTINGS, base_url="absent --flag")).add(reply({"x": 1}))
    assert answer(path, ["absent", "--flag"], [question()], SETTINGS, 1).answered("q")
    with pytest.raises(ValueError, match="other settings"):
        answer(path, ["absent", "--other-flag"], [question()], SETTINGS, 1)


TYPED = typed_questions.generate(120, 0)


def test_every_typed_question_is_new_and_its_own_answer_is_right():
    assert len({q.prompt for q in TYPED}) == len({q.id for q in TYPED}) == 120
    for asked in TYPED:
        text = to_json({key: asked.expected.get(key, "So.") for key in asked.model.model_fields})
        counts = typed_scoring.score(asked, Reply(asked.id, text.decode(), finish="stop"))
        assert counts == {"questions": 1, "correct": 1}, asked


def test_the_seed_makes_the_typed_questions():
    def prompts(seed):
        return [q.prompt for q in typed_questions.generate(12, seed)]

    assert prompts(0) == [q.prompt for q in TYPED[:12]] != prompts(1)


class Visit(BaseModel):
    day: datetime.date
    rooms: set[int] = Field(max_length=2)


VISIT = typed_questions.TypedQuestion(
    "visit", "dates", "When?", Visit, {"day": datetime.date(1988, 3, 4)}
)


@pytest.mark.parametrize(
    ("content", "finish", "verdict"),
    [
        ('{"day": "1988-03-04", "rooms": [1]}', "stop", "correct"),
        ('{"day": "1501-07-22", "rooms": [1]}', "stop", None),
        ('{"day": "1988-02-30", "rooms": [1]}', "stop", "invalid answer"),
        ('{"day": "1988-03-04", "rooms": [1, 1]}', "stop", "invalid answer"),
        ('{"day": "1988-03-04", "rooms": [], "rooms": []}', "stop", "invalid answer"),
        ('{"day": "1988-03-04"', "stop", "invalid answer"),
        ('{"day": "1988-03-04"', "length", "answer cut short"),
        ("Error code: 400", "refused", "answer refused"),
    ],
)
def test_each_typed_answer_gets_one_verdict(content, finish, verdict):
    counts = typed_scoring.score(VISIT, Reply("visit", content, finish=finish))
    assert set(counts) - {"questions"} == {verdict} - {None}


@pytest.mark.parametrize(
    ("status", "fault", "asked_again"),
    [(200, "invalid answer", 0), (400, "answer refused", 0), (503, "answer's request failed", 1)],
)
def test_a_bad_typed_answer_is_kept_and_reported(run, path, status, fault, asked_again):
    (body,) = run(path, [VISIT], **{"When?": status})
    assert body["response_format"]["json_schema"]["strict"] is True
    lines = [" ".join(line.split()) for line in report([VISIT], [Results.read(path)]).splitlines()]
    assert {"| correct: dates | 0/1 |", f"| {fault} | 1 |"} <= set(lines)
    assert len(run(path, [VISIT])) == asked_again
