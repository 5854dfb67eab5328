"""The CPU time of a token's mask on a large vocabulary: the engine's matcher beside other designs.

It runs in this process, on one thread. A token's cost is that of filling its mask and accepting it.
"""

import gc
import inspect
import json
import statistics
import textwrap
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from benchmarks import unseen
from benchmarks.speed import material
from benchmarks.speed.figures import Figures, Row
from tests.kit.client import Json
from toolwire.parsers import Call, load_format, write_calls
from toolwire.parsers.grammar import Demands, structural_tag

VOCABULARY = "HuggingFaceTB/SmolLM3-3B"  # 128,256 tokens.
PEER = "vLLM's grammar"
PEER_TAGS = {"hermes": "hermes", "qwen-xml": "qwen_3_coder"}
TOOLS = 20
PROSE = " ".join((inspect.getdoc(statistics) or "").split())
CODE = inspect.getsource(textwrap.TextWrapper)[:8000]
PLACES = {
    "prose": "Prose",
    "code": "Code in a fence",
    "keys": "A call with eight keys",
    "string": "A call with an 8 kB string",
    "reasoning": "Reasoning",
}
ROWS = {
    **{f"{place}_later": Row(f"{where}: a token", "{:,.1f} µs") for place, where in PLACES.items()},
    "keys_first": Row("The first call with eight keys: a token, with the compile", "{:,.0f} µs"),
    "keys_longest": Row("Its longest mask", "{:,.1f} ms"),
}


class Case(NamedTuple):
    tools: list[Json]
    text: str
    called: Json | None = None
    arguments: Json | None = None
    is_reasoning: bool = False


class Matcher(NamedTuple):
    fill: Callable[[], object]
    accept: Callable[[int], bool]


class Trial(NamedTuple):
    """`start` compiles, or finds what it compiled before. Writing the grammar is not timed."""

    start: Callable[[], Matcher]
    text: str


def measure(servers: Sequence[str], family: str, repeats: int) -> dict[str, Figures]:
    """Each run has a tool set of its own. One more run comes first, to warm what sets share."""
    designs = Designs(family)
    gc.freeze()  # As vLLM's cores do, so that no collection walks the libraries.
    figures: dict[str, Figures] = {}
    for label, design in designs.by_label().items():
        for place in PLACES:
            trials = [design(_case(place, family)) for _ in range(1 + repeats)]
            _, *runs = (_time(t.start, designs.encode(t.text)) if t else {} for t in trials)
            for name in runs[0]:
                median = statistics.median(run[name] for run in runs)
                figures.setdefault(label, {})[f"{place}_{name}"] = median
    return figures


class Designs:
    def __init__(self, family: str) -> None:
        # Only this group needs torch in the measuring process.
        import llguidance.hf
        import xgrammar
        from transformers import AutoTokenizer

        from toolwire.models.engines.grammars.matchers import Matchers

        tokenizer = AutoTokenizer.from_pretrained(VOCABULARY)
        self.encode = partial(tokenizer.encode, add_special_tokens=False)
        self._family, self._stops = family, [tokenizer.eos_token_id]
        vocabulary = xgrammar.TokenizerInfo.from_huggingface(tokenizer)
        self._bitmask = xgrammar.allocate_token_bitmask(1, vocabulary.vocab_size)
        self._matchers = Matchers(vocabulary)
        self._compiler = partial(xgrammar.GrammarCompiler, vocabulary, max_threads=1)
        self._guided = llguidance.hf.from_tokenizer(tokenizer)

    def by_label(self) -> dict[str, Callable[[Case], Trial | None]]:
        dynamic = self._compiler(enable_dynamic_compilation=True)
        return {
            "toolwire": self._ours,
            PEER: partial(self._compiled, self._compiler(), self._peer_tag),
            "xgrammar, our rules": partial(self._compiled, self._compiler(), self._our_tag),
            "xgrammar, dynamic, our rules": partial(self._compiled, dynamic, self._our_tag),
            "llguidance, arguments as JSON": self._llguidance,
        }

    def _ours(self, case: Case) -> Trial:
        tag = self._our_tag(case)
        return Trial(lambda: self._bound(self._matchers.matcher(tag, self._stops)), case.text)

    def _compiled(self, compiler: Any, write: Callable[[Case], str], case: Case) -> Trial:
        from xgrammar import GrammarMatcher

        compile_tag = partial(compiler.compile_structural_tag, write(case))
        return Trial(lambda: self._bound(GrammarMatcher(compile_tag())), case.text)

    def _llguidance(self, case: Case) -> Trial | None:
        """Of the called tool's schema alone, which is the least that it would have to do."""
        from llguidance import LLMatcher
        from llguidance.torch import fill_next_token_bitmask

        if not case.called:
            return None
        grammar = LLMatcher.grammar_from_json_schema(case.called["function"]["parameters"])

        def start() -> Matcher:
            matcher = LLMatcher(self._guided, grammar)
            fill = partial(fill_next_token_bitmask, matcher, self._bitmask)
            return Matcher(fill, matcher.consume_token)

        return Trial(start, json.dumps(case.arguments))

    def _bound(self, matcher: Any) -> Matcher:
        return Matcher(
            partial(matcher.fill_next_token_bitmask, self._bitmask), matcher.accept_token
        )

    def _our_tag(self, case: Case) -> str:
        schemas = {tool["function"]["name"]: tool["function"]["parameters"] for tool in case.tools}
        demands = Demands(schemas, reasoning="open" if case.is_reasoning else "possible")
        return structural_tag(load_format(self._family), demands)

    def _peer_tag(self, case: Case) -> str:
        """As `--tool-strict-level parameter` has it. To it, reasoning is prose."""
        from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionToolsParam
        from vllm.tool_parsers.structural_tag_registry import get_model_structural_tag
        from vllm.tool_parsers.tool_strict_level import ToolStrictLevel

        tools = [ChatCompletionToolsParam(**tool) for tool in case.tools]
        model, level = PEER_TAGS[self._family], ToolStrictLevel.PARAMETER
        tag = get_model_structural_tag(model, tools, "auto", reasoning=False, strict_level=level)
        return tag.model_dump_json()


def _case(place: str, family: str) -> Case:
    tools = [*material.tools(2), *unseen.tools(TOOLS - 2)]
    if place in ("prose", "reasoning"):
        return Case(tools, PROSE, is_reasoning=place == "reasoning")
    if place == "code":
        return Case(tools, f"```python\n{CODE}\n```")
    called, arguments = tools[0], {"path": "a.py", "content": CODE}
    if place == "keys":
        called = max(tools, key=lambda tool: len(tool["function"]["parameters"]["properties"]))
        _, arguments = unseen.call_to(called)
    call = Call(called["function"]["name"], json.dumps(arguments))
    return Case(tools, write_calls(load_format(family), [call]), called, arguments)


def _time(start: Callable[[], Matcher], tokens: list[int]) -> Figures:
    begin, longest = time.process_time(), 0.0
    fill, accept = start()
    for token in tokens:
        before = time.process_time()
        fill()
        longest = max(longest, time.process_time() - before)
        if not accept(token):
            raise RuntimeError("a grammar refused the text on which it was to be timed")
    first = time.process_time() - begin

    fill, accept = start()
    begin = time.process_time()  # Reading the clock for each token would cost as much as a mask.
    for token in tokens:
        fill()
        accept(token)
    later, per_token = time.process_time() - begin, 1e6 / len(tokens)
    return {"first": first * per_token, "later": later * per_token, "longest": 1000 * longest}
