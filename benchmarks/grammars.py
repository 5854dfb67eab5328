"""Time our grammars beside xgrammar's own for Qwen: python -m benchmarks.grammars

It prints a Markdown table of CPU times on one thread, each as ours / xgrammar's.
"""

import inspect
import json
import statistics
import textwrap
import time

import xgrammar
from transformers import AutoTokenizer

from tests.parsers.grammar.kit import arguments
from tests.parsers.grammar.schemas import BOOLEAN, INTEGER, STRING
from toolwire.parsers import Call, load_format, write_calls
from toolwire.parsers.grammar import Demands, structural_tag

PEERS = {"hermes": "qwen_3", "qwen-xml": "qwen_3_coder"}
PROSE = " ".join((inspect.getdoc(statistics) or "").split())
CODE = inspect.getsource(textwrap.TextWrapper)[:8000]
ROUNDS = 5


def tools(count, round):
    """Each round has its own names, so that xgrammar has not seen the tools before."""
    kinds = [STRING, INTEGER, BOOLEAN, {"type": "array", "items": STRING}, {"enum": ["on", "off"]}]
    schemas = {"write_file": arguments(["path", "text"], path=STRING, text=STRING, append=BOOLEAN)}
    for n in range(1, count):
        keys = {f"key_{round}_{n}_{k}": kinds[(n + k) % 5] for k in range(2 + n % 5)}
        schemas[f"tool_{round}_{n}"] = arguments([*keys][:2], **keys)
    return schemas


def ours(family, schemas):
    return structural_tag(load_format(family), Demands(schemas))


def theirs(family, schemas):
    functions = ({"name": name, "parameters": one, "strict": True} for name, one in schemas.items())
    listed = [{"type": "function", "function": function} for function in functions]
    return xgrammar.get_model_structural_tag(PEERS[family], listed, reasoning=False)


def mask_microseconds(compiled, ids):
    matcher = xgrammar.GrammarMatcher(compiled)
    mask = xgrammar.allocate_token_bitmask(1, compiled.tokenizer_info.vocab_size)
    start = time.process_time()
    for token in ids:
        matcher.fill_next_token_bitmask(mask)
        assert matcher.accept_token(token)
    return (time.process_time() - start) / len(ids) * 1e6


def measure(make, family, count, tokenizer, vocabulary):
    def call(text):
        given = json.dumps({"path": "notes.txt", "text": text, "append": True})
        return write_calls(load_format(family), [Call("write_file", given)])

    compiler = xgrammar.GrammarCompiler(vocabulary, max_threads=1)
    texts = [tokenizer.encode(t, add_special_tokens=False) for t in (PROSE, call(CODE), call("Hi"))]
    rounds = []
    for round in range(1 + ROUNDS):
        start = time.process_time()
        compiled = compiler.compile_structural_tag(make(family, tools(count, round)))
        milliseconds = (time.process_time() - start) * 1e3
        rounds.append([milliseconds, *(mask_microseconds(compiled, ids) for ids in texts)])
    return [rounds[0][0], *map(statistics.median, zip(*rounds[1:], strict=True))]


def main():
    tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM3-3B")
    vocabulary = xgrammar.TokenizerInfo.from_huggingface(tokenizer)
    columns = ["Format", "Tools", "First compile, ms", "Later compile, ms"]
    columns += ["Prose, µs a token", "Long string, µs a token", "Short call, µs a token"]
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for family in PEERS:
        for count in 10, 100:
            both = (measure(make, family, count, tokenizer, vocabulary) for make in (ours, theirs))
            cells = (f"{one:.0f} / {other:.0f}" for one, other in zip(*both, strict=True))
            print(f"| `{family}` | {count} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
