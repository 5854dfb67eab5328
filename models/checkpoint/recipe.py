"""Recognise an embedder or reranker, and read what sentence-transformers would do with it."""

import argparse
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from toolwire.models.checkpoint import names
from toolwire.models.checkpoint.dotted_flags import take_json_flag
from toolwire.models.checkpoint.hub_files import hub_options, read_source_flags
from toolwire.models.request.conversation import Json
from toolwire.models.request.errors import LoadError, first_line

PooledAbility = Literal["embed", "rerank"]

_FILES = ["*config.json", "modules.json", "config_sentence_transformers.json", "*.jinja"]
_ABILITIES: dict[str, PooledAbility] = {"SentenceTransformer": "embed", "CrossEncoder": "rerank"}
_OLD_MODES = {"cls_token": "cls", "mean_tokens": "mean", "max_tokens": "max"}
_VLLM_MODES = {"cls": "CLS", "mean": "MEAN", "lasttoken": "LAST"}


@dataclass(frozen=True)
class Recipe:
    name: str
    ability: PooledAbility
    config: Json
    """Of the model, as transformers reads it."""
    settings: Json
    """Of the whole, as sentence-transformers reads it."""
    modules: Sequence[tuple[str, Json]]
    """Each one's class and configuration. Empty unless sentence-transformers has saved it."""
    pooler: Json
    """What the operator has given vLLM as --pooler-config."""

    @property
    def encoder(self) -> Json:
        return self.modules[0][1] if self.modules else {}

    @property
    def prompts(self) -> Mapping[str, str]:
        return {name: text or "" for name, text in (self.settings.get("prompts") or {}).items()}

    @property
    def default_prompt(self) -> str:
        return self.prompts.get(self.settings.get("default_prompt_name") or "", "")

    @property
    def is_causal(self) -> bool:
        return _architecture(self.config).endswith("ForCausalLM")

    @property
    def normalizes(self) -> bool:
        return bool(self.modules) and self.modules[-1][0] == "Normalize"

    @property
    def activation(self) -> str:
        """The name of the torch module that makes a score of a reranker's logit."""
        path = (
            self.settings.get("activation_fn")
            or (self.config.get("sentence_transformers") or {}).get("activation_fn")
            or self.config.get("sbert_ce_default_activation_function")
        )
        return str(path or "Sigmoid").rpartition(".")[2]

    @property
    def vllm_pooling(self) -> str | None:
        """vLLM's name for the way in which tokens become one vector, if it has that way."""
        pooling = dict(self.modules).get("Pooling", {})
        old = [key.removeprefix("pooling_mode_") for key in pooling if pooling[key] is True]
        modes = [_OLD_MODES.get(mode, mode) for mode in old if mode != "include_prompt"]
        usual = "lasttoken" if self.is_causal and not self.modules else "mean"
        return _VLLM_MODES.get(str(pooling.get("pooling_mode") or "+".join(modes) or usual))

    @property
    def beyond_vllm(self) -> str | None:
        """What vLLM would leave out without a word, so that its results would be wrong."""
        kinds = [kind for kind, _ in self.modules[1:]]
        if self.ability == "rerank":
            return None if kinds in ([], ["LogitScore"]) else f"its modules {', '.join(kinds)}"
        if kinds[-1:] == ["Normalize"]:
            kinds.pop()
        if self.modules and kinds != ["Pooling", *["Dense"] * (len(kinds) - 1)]:
            return f"its modules {', '.join(kinds)}"
        if not self.vllm_pooling:
            return "its way of pooling"
        for _, config in self.modules:
            if config.get("include_prompt") is False and any(self.prompts.values()):
                return "its pooling without the prompt"
            if config.get("use_residual"):
                return "its residual dense layer"
        return None


def take_runner(words: Sequence[str]) -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("--runner", default="auto")
    parser.add_argument("--convert", default="auto")
    try:
        return parser.parse_known_args(words)
    except argparse.ArgumentError as error:
        raise LoadError(str(error)) from None


def recipe_of(name: str, engine_flags: Sequence[str]) -> Recipe | None:
    """None for a model that generates."""
    source, others = read_source_flags(engine_flags)
    asked, others = take_runner(others)
    is_asked = asked.runner == "pooling" or asked.convert in ("embed", "classify")
    if asked.runner == "generate":
        return None
    try:
        folder = _small_files(name, source)
        config = _json(folder / "config.json") | take_json_flag(others, "--hf-overrides")[0]
        listed = _json(folder / "modules.json")
        modules = [
            (one["type"].rpartition(".")[2], _module(folder / one["path"])) for one in listed
        ]
        settings = _json(folder / "config_sentence_transformers.json")
    except Exception as error:
        if is_asked:
            raise LoadError(f"cannot read the files of {name}: {first_line(error)}") from None
        return None  # Loading it as a chat model will name the cause.
    classifies = _architecture(config).endswith("ForSequenceClassification")
    if not (is_asked or modules or classifies or _is_bare_encoder(folder, config)):
        return None
    usual = "CrossEncoder" if classifies and not modules else "SentenceTransformer"
    converted = {"embed": "SentenceTransformer", "classify": "CrossEncoder"}.get(asked.convert)
    kind = settings.get("model_type", usual) if modules else converted or usual
    if kind not in _ABILITIES:
        raise LoadError(f"{name} is a {kind}; only dense embedders and cross-encoders are served")
    if converted not in (None, kind):
        raise LoadError(f"--convert {asked.convert} cannot be honoured: {name} is a {kind}")
    if modules and not modules[0][0].endswith("Transformer"):
        raise LoadError(f"{name} begins with a {modules[0][0]}; only a Transformer is served")
    labels = config.get("num_labels") or len(config.get("id2label") or "01")
    has_one_score = labels == 1 or "classifier_from_token" in config
    if kind == "CrossEncoder" and classifies and not has_one_score:
        raise LoadError(f"{name} has {labels} labels, and a reranker has one score")
    pooler = take_json_flag(others, "--pooler-config")[0]
    return Recipe(name, _ABILITIES[kind], config, settings, modules, pooler)


def _is_bare_encoder(folder: Path, config: Json) -> bool:
    """Some chat models are also called a plain Model, such as ChatGLMModel."""
    architecture = _architecture(config)
    chats = (
        architecture.endswith(("ChatModel", "LMHeadModel"))
        or (folder / "generation_config.json").exists()
        or (folder / "chat_template.jinja").exists()
        or "chat_template" in _json(folder / "tokenizer_config.json")
    )
    is_draft = "speculators_config" in config
    return architecture.endswith(("Model", "ForMaskedLM")) and not (chats or is_draft)


def _architecture(config: Json) -> str:
    return str(next(iter(config.get("architectures") or ()), ""))


def _small_files(name: str, source: argparse.Namespace) -> Path:
    if Path(name).is_dir():
        return Path(name)
    if names.is_in_object_store(name) or names.uses_modelscope():
        raise LoadError("give its folder or its Hugging Face id")
    from toolwire.models.checkpoint.files import fetched  # This takes seconds.

    return fetched(name, _FILES, hub_options(source))


def _module(folder: Path) -> Json:
    """The first module lies in the model's own folder, so its file has another name."""
    own = sorted(folder.glob("sentence_*_config.json"))
    is_first = (folder / "modules.json").exists()
    config: Json = _json(own[0]) if own else {} if is_first else _json(folder / "config.json")
    return config


def _json(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.exists() else {}
