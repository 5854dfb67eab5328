"""How many invalid instances of the JSON Schema Test Suite get past an answer's grammar and check.

python -m benchmarks.schemas SUITE/tests/draft2020-12
"""

import argparse
import asyncio
import json
from collections import Counter, defaultdict
from pathlib import Path

import llguidance
import xgrammar

from toolwire.models.constraints.schema import Schema
from toolwire.models.engines.grammars.matchers import Matchers
from toolwire.models.request.errors import RequestError
from toolwire.parsers import load_format
from toolwire.parsers.grammar import Answer, Demands, structural_tag

STOP = 256
VOCABULARY = xgrammar.TokenizerInfo(
    [*(bytes([byte]) for byte in range(STOP)), b"<stop>"], stop_token_ids=[STOP]
)
MATCHERS, COMPILER = Matchers(VOCABULARY), xgrammar.GrammarCompiler(VOCABULARY, max_threads=1)


def takes(matcher, text):
    return all(map(matcher.accept_token, [*text.encode(), STOP]))


def own_grammar(schema):
    demands = Demands(answer=Answer("json", checked(schema).meant), reasoning="none")
    tag = structural_tag(load_format("hermes"), demands)
    return lambda text: takes(MATCHERS.matcher(tag, [STOP]), text)


def own_grammar_and_check(schema):
    admits, check = own_grammar(schema), checked(schema)
    return lambda text: admits(text) and asyncio.run(check.verdict(text, True)).status == "valid"


def checked(schema):
    check = Schema(schema, "the answer", "response_format")
    check.check_well_formed()
    return check


def by_xgrammar(schema):
    compiled = COMPILER.compile_json_schema(json.dumps(schema))
    return lambda text: takes(xgrammar.GrammarMatcher(compiled), text)


def by_llguidance(schema):
    grammar = llguidance.LLMatcher.grammar_from_json_schema(schema)
    if fault := llguidance.LLMatcher.validate_grammar(grammar):
        raise ValueError(fault)

    def admits(text):
        matcher = llguidance.LLMatcher(llguidance.LLTokenizer("byte"), grammar, log_level=0)
        return matcher.consume_tokens([*text.encode()]) and matcher.is_accepting()

    return admits


JUDGES = {
    "toolwire": own_grammar_and_check,
    "toolwire's grammar alone": own_grammar,
    "xgrammar": by_xgrammar,
    "llguidance": by_llguidance,
}


def measure(groups):
    counts = defaultdict(Counter)
    for group in groups:
        for name, judge in JUDGES.items():
            try:
                admits = judge(group["schema"])
            except (RequestError, RuntimeError, ValueError):
                counts[name]["refused"] += 1
                continue
            for test in group["tests"]:
                text = json.dumps(test["data"], ensure_ascii=False)
                counts[name][test["valid"], admits(text)] += 1
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    files = sorted(parser.parse_args().folder.glob("*.json"))
    groups = [group for file in files for group in json.loads(file.read_text())]
    groups = [group for group in groups if isinstance(group["schema"], dict)]
    print(f"| Of {len(groups)} schemas | Refused | Invalid, but admitted | Valid, but not |")
    print("|---|---|---|---|")
    for name, count in measure(groups).items():
        invalid, valid = (count[fits, True] + count[fits, False] for fits in (False, True))
        shares = f"{count[False, True]} of {invalid} | {count[True, False]} of {valid}"
        print(f"| {name} | {count['refused']} | {shares} |")


if __name__ == "__main__":
    main()
