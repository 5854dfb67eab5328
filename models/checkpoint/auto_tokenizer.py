"""Load a tokenizer as `AutoTokenizer` does, without bringing torch into this process.

Tokenizer classes need no torch. But `AutoTokenizer` chooses one by the model's config, and config
classes import torch wherever it is installed. Hiding torch here would leave transformers without it
for good, so a child process hides it, runs this file, and hands the tokenizer over.
"""

import gc
import logging
import os
import pickle
import subprocess
import sys
import threading
from importlib.util import find_spec
from typing import Any

logger = logging.getLogger(__name__)

_importing = threading.Lock()
"""Several models open at once, and transformers' modules import each other in circles."""


def load_tokenizer(source: str, **options: Any) -> Any:
    if "torch" in sys.modules or not find_spec("torch"):
        return _load(source, options)
    try:
        return _load_in_child(source, options)
    except Exception:
        # A checkpoint's own code may need torch. Any other fault is raised again, with its cause.
        tokenizer = _load(source, options)
        logger.warning("this tokenizer loads only beside torch, which takes more memory")
        return tokenizer


def _load(source: str, options: dict[str, Any]) -> Any:
    with _importing:
        from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(source, **options)


def _load_in_child(source: str, options: dict[str, Any]) -> Any:
    paths = os.pathsep.join(map(str, sys.path))
    child = subprocess.run(
        [sys.executable, "-P", __file__],
        input=pickle.dumps((source, options)),  # Arguments would show a token to other users.
        env=os.environ | {"PYTHONPATH": paths, "TRANSFORMERS_NO_ADVISORY_WARNINGS": "1"},
        capture_output=True,
        check=True,
    )
    with _importing:
        if options.get("trust_remote_code"):
            from transformers.dynamic_module_utils import init_hf_modules

            init_hf_modules()  # Makes the checkpoint's own classes importable.
        tokenizer = pickle.loads(child.stdout)
    for line in child.stderr.decode(errors="replace").splitlines():
        logger.warning("%s", line)
    return tokenizer


def _hand_over() -> None:
    gc.disable()
    sys.modules["torch"] = None  # type: ignore[assignment]
    with os.fdopen(os.dup(1), "wb") as parent:
        os.dup2(2, 1)  # A checkpoint's own code may print.
        pickle.dump(_load(*pickle.load(sys.stdin.buffer)), parent)
    sys.stdout.flush()
    os._exit(0)  # Freeing a large vocabulary takes time.


if __name__ == "__main__":
    _hand_over()
