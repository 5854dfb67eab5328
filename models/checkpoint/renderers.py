"""Choose what renders a model's prompts: the operator's template, or the checkpoint's own."""

import importlib.util
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from toolwire.models.checkpoint.vendors import deepseek
from toolwire.models.checkpoint.vendors.own_code import OwnRenderer, renders_itself
from toolwire.models.prompt.template import JinjaTemplate, Template
from toolwire.models.request.errors import LoadError
from toolwire.models.vocabulary import Vocabulary

MISTRAL_FILES = ("tekken.json", "tokenizer.model.v*")
_OWN_CODE_MODES = ("kimi_k3", "qwen4")
# In the first five, vLLM too renders with the checkpoint's template.
_MODES = ["auto", "hf", "glm5_next", "hy_v4", "kimi_audio", "mistral", *_OWN_CODE_MODES]
_MODES += dict.fromkeys(f"deepseek_{version}" for version in deepseek.VERSIONS.values())
_ONLY_IN_VLLM = {
    "alpamayo2_super": "adds tokens that only vLLM's tokenizer has",
    "cohere": "renders prompts with Cohere's melody library",
    "ergo": "uses a tokenizer and a prompt encoder of vLLM's own",
    "inkling": "uses a prompt encoder of vLLM's own",
}
# Where vLLM chooses such a mode by itself, and no template could stand in for it.
_MODE_OF_ARCHITECTURE = {
    "Alpamayo2Super": "alpamayo2_super",
    "ErgoForCausalLM": "ergo",
    "Qwen4MoeForConditionalGeneration": "qwen4",
}


def tokenizer_mode(given: str, config: Mapping[str, Any]) -> str:
    """The mode that vLLM would use. In one that is refused, our prompts would not be its."""
    names = config.get("architectures") or ()
    implied = next(filter(None, map(_MODE_OF_ARCHITECTURE.get, names)), given)
    mode = implied if given == "auto" else given
    if mode in _MODES:
        return mode
    if mode not in _ONLY_IN_VLLM:
        raise LoadError(
            f"--tokenizer-mode {mode} is not supported; choose from {', '.join(_MODES)}"
        )
    subject = f"--tokenizer-mode {mode}" + ", which this model gets by default," * (given == "auto")
    raise LoadError(
        f"{subject} {_ONLY_IN_VLLM[mode]}, which toolwire cannot do; with --tokenizer-mode hf, "
        "prompts come from the checkpoint's own tokenizer and template, or from --chat-template"
    )


def mistral_file(folder: Path, mode: str) -> Path | None:
    """Fine-tunes keep Mistral's file beside a tokenizer of their own, but not its `params.json`."""
    found = (path for name in MISTRAL_FILES for path in sorted(folder.glob(name), reverse=True))
    path = next(found, None)
    if mode == "mistral" and not path:
        raise LoadError(f"--tokenizer-mode mistral needs {' or '.join(MISTRAL_FILES)}; use auto")
    is_tuned = (folder / "tokenizer_config.json").exists() and not (folder / "params.json").exists()
    return path if mode == "mistral" or (mode == "auto" and not is_tuned) else None


def own_template(
    vocabulary: Vocabulary, config: Mapping[str, Any], apart: Any, mode: str
) -> Template | None:
    """Older multimodal models keep their template `apart` from the tokenizer."""
    tokenizer, version = vocabulary.tokenizer, mode.removeprefix("deepseek_")
    if version in deepseek.VERSIONS.values():
        return deepseek.DeepSeekEncoder(version)
    if mode in _OWN_CODE_MODES and not renders_itself(tokenizer):
        raise LoadError(
            f"in --tokenizer-mode {mode}, the checkpoint's own code renders prompts, and this "
            "tokenizer has none; pass --trust-remote-code, --chat-template or --tokenizer-mode hf"
        )
    if config.get("model_type") == "gpt_oss":
        from toolwire.models.checkpoint.vendors.harmony import HarmonyRenderer

        return HarmonyRenderer()
    if renders_itself(tokenizer):
        return OwnRenderer(vocabulary, is_qwen=mode == "qwen4")
    if sources := tokenizer.chat_template or apart:
        return JinjaTemplate(sources, tokenizer.special_tokens_map)
    for architecture in config.get("architectures") or ():
        if architecture in deepseek.VERSIONS:
            return deepseek.DeepSeekEncoder(deepseek.VERSIONS[architecture])
    return None


def given_template(given: str) -> str | None:
    """`--chat-template` is the template, a file, or one of vLLM's files. None if it is a name."""
    if "{{" in given or "{%" in given:
        return given
    path, vllm = Path(given), importlib.util.find_spec("vllm")
    try:
        if vllm and vllm.origin and not path.exists():
            shipped = Path(vllm.origin).parent / "transformers_utils" / "chat_templates" / given
            path = shipped if shipped.is_file() else path
        if not path.exists() and given.replace("-", "_").isidentifier():
            return None
        text = path.read_text("utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise LoadError(f"--chat-template cannot be read as UTF-8 text: {error}") from None
    if not text:
        raise LoadError(f"--chat-template {given} is empty")
    return text


def named_template(name: str, tokenizer: Any) -> str:
    own = getattr(tokenizer, "chat_template", None)
    named: dict[str, str] = own if isinstance(own, dict) else {"default": own} if own else {}
    if name not in named:
        known = ", ".join(sorted(named)) or "none"
        raise LoadError(f"--chat-template {name} is no file, nor one of the model's own: {known}")
    return named[name]
