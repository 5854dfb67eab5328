"""`toolwire serve --headless`: only vLLM's engines, for a server on another node."""

import os
from collections.abc import Sequence
from importlib.util import find_spec

from toolwire.cli import UsageError
from toolwire.models.engines.vllm import plugin
from toolwire.models.request.errors import LoadError


def run_headless(model: str, engine_flags: Sequence[str]) -> int:
    """Unlike those of `vllm serve --headless`, they have our grammars and defaults."""
    if not find_spec("vllm"):
        raise UsageError("--headless needs vLLM, which is not installed")
    os.environ["VLLM_NO_USAGE_STATS"] = "1"
    os.environ.setdefault("VLLM_WORKER_MULTIPROC_METHOD", "spawn")
    plugin.enable()
    from vllm.entrypoints.cli.serve import ServeSubcommand
    from vllm.entrypoints.common.cli_args import make_arg_parser
    from vllm.utils.argparse_utils import FlexibleArgumentParser

    from toolwire.models.engines.vllm import borrowed, configuration

    parser = make_arg_parser(FlexibleArgumentParser(prog="toolwire serve"))
    arguments = parser.parse_args([model, "--headless", *engine_flags])
    try:
        borrowed.check_names()
        configuration.adjust(arguments)
    except LoadError as error:
        raise UsageError(str(error)) from None
    ServeSubcommand.cmd(arguments)
    return 0
