"""The soak's own judgement."""

import json
from argparse import Namespace

import pytest
from transformers import AutoTokenizer
from vllm_replay.scripts import CUTS, Scripts

from benchmarks.soak import memory, models

OPTIONS = Namespace(front_ends=2, one_grammar=False)


@pytest.mark.parametrize(("last_size", "passes"), [(800, True), (1100, False)])
def test_a_restart_hides_no_growth(last_size, passes):
    def sample(pid, size):
        return memory.Sizes({memory.Life("core", "coder", pid): size})

    samples = [sample(1, 700)] * 4 + [sample(1, last_size)] * 4 + [sample(2, 700)] * 40
    assert [passed for passed, _ in memory.judge(samples[0], samples, OPTIONS)] == [passes]


def test_a_script_goes_on_only_from_its_exact_beginning(stand_in, tmp_path):
    tokenizer = AutoTokenizer.from_pretrained(stand_in("hermes"))
    text = "Look." + models.CODER.call("write", {"path": "a"})
    prompt = tokenizer.encode(models.Scripts(0, tmp_path).cue(text))
    whole = (scripts := Scripts(tmp_path, tokenizer)).start(prompt).tokens
    assert scripts.start([*prompt, *whole[:3], *whole[4:8]]).tokens == whole
    for cut in 1, 8, len(whole) - 1:
        assert scripts.start([*prompt, *whole[:cut]]).tokens == whole[cut:]
    cuts = map(json.loads, (tmp_path / CUTS).read_text().splitlines())
    assert [models.is_inside_a_call(written) for *_, written in cuts] == [False, True, False]
