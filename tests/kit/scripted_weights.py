"""A transformers model that plays the replay scripts. A checkpoint loads it as its own code."""

import json
import os
import shutil
from pathlib import Path

import torch
from safetensors.torch import save_file
from transformers import AutoTokenizer, GenerationMixin, LlamaConfig, PreTrainedModel
from transformers.modeling_outputs import CausalLMOutput
from vllm_replay.scripts import Scripts


class ScriptedModel(PreTrainedModel, GenerationMixin):
    config_class = LlamaConfig

    def __init__(self, config):
        super().__init__(config)
        self.score = torch.nn.Parameter(torch.ones(1))
        tokenizer = AutoTokenizer.from_pretrained(config.name_or_path)
        self._scripts = Scripts(Path(os.environ["REPLAY_DIR"]), tokenizer)
        self._awaited = self._playback = None
        self.post_init()

    def forward(self, input_ids, past_key_values, **_):
        # The cache holds the ids themselves, so the model sees just what the engine has kept.
        new = input_ids[:, None, :, None].float()
        seen = past_key_values.update(new, new, 0)[0].flatten().long().tolist()
        if seen != self._awaited:
            self._playback = self._scripts.start(seen)
            self._playback.per_step = 1
        [token] = self._playback.advance()
        self._awaited = [*seen, token]
        logits = torch.zeros(1, 1, self.config.vocab_size)
        logits[0, 0, token] = self.score
        return CausalLMOutput(logits=logits)


def write(stand_in: Path, folder: Path) -> Path:
    """Copy a stand-in and give it this model. Serve it with `--trust-remote-code`."""
    shutil.copytree(stand_in, folder, dirs_exist_ok=True)
    shutil.copy(__file__, folder / "scripted.py")
    save_file({"score": torch.full([1], 100.0)}, folder / "model.safetensors")
    config = json.loads((folder / "config.json").read_text())
    own = {"auto_map": {"AutoModelForCausalLM": "scripted.ScriptedModel"}, "num_hidden_layers": 1}
    (folder / "config.json").write_text(json.dumps(config | own))
    return folder
