"""Read `models`: each entry becomes the command line that would serve it alone.

A flag that concerns a model, at the top of the file, is a default for the entries that can take it.
On the command line, it overrides theirs.
"""

import argparse
import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from toolwire.cli import UsageError
from toolwire.cli.serve.config.file import Block, Config, Setting, words_of
from toolwire.cli.serve.flags import owner_of, read_flags, takes_several
from toolwire.cli.serve.mistakes import check_exists, check_name
from toolwire.models.checkpoint.hub_files import source_flags
from toolwire.models.engines.remote import flags as remote
from toolwire.models.lists.checks import Listed, ListError
from toolwire.models.lists.running import checked
from toolwire.models.options import ModelOptions
from toolwire.models.request.errors import LoadError

ReadOptions = Callable[[argparse.Namespace, list[str]], ModelOptions]

_NEVER_SHARED = "--model", "--served-model-name", "--lora-modules"
_REMOTE_ONLY = "--engine-url", "--engine-api-key", "--engine-model", "--trust-engine-tokenizer"
_SOURCE = frozenset(source_flags()._option_string_actions)
TRANSFORMERS_FLAGS = """
--dtype --max-model-len --enable-prefix-caching --max-num-seqs --enable-lora --max-lora-rank
--limit-mm-per-prompt --mm-processor-kwargs --mm-processor-cache-gb --language-model-only
--runner --convert
"""


class ModelList:
    def __init__(self, config: Config, words: list[str], options_of: ReadOptions) -> None:
        self._config, self._given = config, _on_command_line(words)
        self._defaults = config.under(words)
        self.shared = [*self._defaults, *self._given]
        for own in config.settings, *(block.settings for block in config.models):
            for flag, its, line in own.values():
                if len(its) > 2 and not takes_several(flag):
                    raise config.mistake(line, f"{flag} takes one value")
        self.flags = self._server_flags()
        self._settings = [self._settings_of(block) for block in config.models]
        for each in self.shared:
            is_overridden = any(each.flag in block.settings for block in config.models)
            if each.words and not (is_overridden or any(each in own for own in self._settings)):
                raise config.mistake(each.line, f"none of the models can take {each.flag}")
        models = [self._read(index, options_of) for index in range(len(config.models))]
        try:
            self.models = checked(models)
        except ListError as error:
            with self._blaming(error.index, is_own=True):
                raise

    def check_sources(self) -> None:
        """The hub is asked last, and about all at once."""
        for index, (source, options) in enumerate(self.models):
            with self._blaming(index, at_model=True):
                check_name(source, options.engine_flags)
        with ThreadPoolExecutor(len(self.models)) as threads:
            asked = [
                threads.submit(check_exists, m.source, m.options.engine_flags) for m in self.models
            ]
        for index, answer in enumerate(asked):
            with self._blaming(index, at_model=True):
                answer.result()

    def _server_flags(self) -> argparse.Namespace:
        for each in self.shared:
            if each.flag in _NEVER_SHARED:
                message = f"with a list of `models`, {each.flag} belongs in an entry of that list"
                raise self._config.mistake(each.line, message)
        with self._config.blaming(self.shared):
            flags, _ = read_flags(["--model=several", *words_of(self.shared)])
            if flags.headless:
                raise UsageError("--headless runs one model's engines, and takes no `models`")
        return flags

    def _settings_of(self, block: Block) -> list[Setting]:
        config, own = self._config, block.settings
        for each in own.values():
            if owner_of(each.flag) == "server":
                message = f"{each.flag} concerns the whole server; move it to the top of the file"
                raise config.mistake(each.line, message)
        in_force = {each.flag: each for each in [*self._defaults, *own.values(), *self._given]}
        engine = _engine_of(own) or _engine_of(in_force)
        return [
            each
            for each in [*self._defaults, *own.values(), *self._given]
            if (each.line is None or in_force[each.flag] is each)
            and (own.get(each.flag) is each or _can_take(engine, each.flag))
        ]

    def _read(self, index: int, options_of: ReadOptions) -> Listed:
        settings, block = self._settings[index], self._config.models[index]
        has_model = any(each.flag == "--model" and each.words for each in settings)
        with self._blaming(index):
            # A misspelt `model` is named before a missing one.
            flags, engine_flags = read_flags(["--model=-"] * (not has_model) + words_of(settings))
        if not (has_model and flags.model):
            raise self._config.mistake(block.line, "this entry has no `model`")
        with self._blaming(index):
            options = options_of(flags, engine_flags)
            _check_options(options, settings)
        if not any(each.flag in ("--api-server-count", "-asc") for each in self.shared):
            self.flags.api_server_count = max(self.flags.api_server_count, flags.api_server_count)
        inherited = [each.flag for each in settings if each.flag not in block.settings]
        return Listed(flags.model, replace(options, inherited=inherited))

    @contextmanager
    def _blaming(self, index: int, is_own: bool = False, at_model: bool = False) -> Iterator[None]:
        block = self._config.models[index]
        settings = block.settings.values() if is_own else [] if at_model else self._settings[index]
        line = block.settings["--model"].line if at_model else block.line
        with self._config.blaming(settings, line):
            yield


def _on_command_line(words: list[str]) -> list[Setting]:
    settings: list[Setting] = []
    for word in words:
        is_unchecked = settings and settings[-1].flag == "--"
        if settings and (is_unchecked or not re.match(r"--|-[A-Za-z]", word)):
            settings[-1].words.append(word)
        else:
            settings.append(Setting(word.partition("=")[0], [word]))
    return settings


def _engine_of(settings: dict[str, Setting]) -> str | None:
    if (urls := settings.get("--engine-url")) and urls.words:
        return "remote"
    engine = settings.get("--engine")
    return engine.words[-1].rpartition("=")[2] if engine and engine.words else None


def _can_take(engine: str | None, flag: str) -> bool:
    name = flag.partition(".")[0].replace("--no-", "--", 1)
    is_engines = owner_of(name) == "engine" and name not in _SOURCE
    if engine == "remote":
        return not (is_engines or name in ("--engine", "--gpus", "--drafts"))
    if engine == "transformers" and (is_engines or name == "--drafts"):
        return name in TRANSFORMERS_FLAGS.split()
    return name not in _REMOTE_ONLY


def _check_options(options: ModelOptions, settings: list[Setting]) -> None:
    """All that would otherwise show only when the model loads, and needs none of its files."""
    if options.engine_urls:
        remote.refuse_local_flags(options)
        remote.server_urls(options.engine_urls)
        remote.server_key(options)
    else:
        remote.refuse_remote_flags(options)
    if options.drafts == "on" and (options.engine_urls or options.engine == "transformers"):
        raise UsageError("--drafts on needs a vLLM that runs here")
    for flag, words, _ in settings if options.engine == "transformers" else ():
        if words and owner_of(flag) == "engine" and not _can_take("transformers", flag):
            raise UsageError(f"the transformers engine cannot honour {flag}")
    for _, path in options.adapters:
        if path[0] in "./~" and not Path(path).expanduser().is_dir():
            raise UsageError(f"--lora-modules: there is no folder {path}")
    if options.chat_template:
        from toolwire.models.checkpoint.renderers import given_template

        given_template(options.chat_template)
    if options.format or options.reasoning_parser:
        from toolwire.models.detection.detect import format_for_vllm_name, given_format

        try:
            given_format(options.format)
        except LoadError as error:
            raise UsageError(f"--format: {error}") from None
        if options.reasoning_parser:
            format_for_vllm_name(options.reasoning_parser, "--reasoning-parser")
