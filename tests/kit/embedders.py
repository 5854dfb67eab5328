"""Embedders and rerankers: real ones, tiny random ones of rarer kinds, and a server for them."""

import json
import signal
import socket
import threading
import time
from contextlib import contextmanager
from dataclasses import fields

import torch
import transformers
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.sentence_transformer import modules

from tests.kit.client import Client
from tests.kit.server import SMOLLM2
from toolwire.cli.serve.command import settings_of
from toolwire.cli.serve.flags import read_flags
from toolwire.models.checkpoint.recipe import recipe_of
from toolwire.models.embedder import Embedder
from toolwire.models.encoding.pooled import PooledEncoder
from toolwire.models.engines.pooling.library import LibraryPooler
from toolwire.models.options import ModelOptions
from toolwire.server.app import app_for
from toolwire.server.runtime.run import HttpServer, RunOptions

MINILM, MS_MARCO = "sentence-transformers/all-MiniLM-L6-v2", "cross-encoder/ms-marco-MiniLM-L6-v2"
RERANKERS = MS_MARCO, "judge", "sigmoid", "untyped"
TEXTS = [
    "The cat sat on the mat.",
    "",
    "  Où est la BIBLIOTHÈQUE ? 図書館はどこですか 😀\n",
    "A [SEP] in the text, and http://127.0.0.1/cat.png",
    "Berlin had 3,520,031 registered inhabitants in an area of 891.82 square kilometers. " * 2,
]
_SMALL = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
_SMALL |= {"intermediate_size": 16, "max_position_embeddings": 160, "initializer_range": 0.3}
_JUDGE = "{% for m in messages %}<|im_start|>{{ m.role }}: {{ m.content }}\n{% endfor %}Answer:"


def post(server, path, headers=None, **body):
    response = server.send("POST", path, body, headers)
    return response.status, json.load(response)


def write_tiny(kind, folder):
    """Saved by sentence-transformers itself, but for `bare`."""
    torch.manual_seed(0)
    is_decoder, base = kind in ("decoder", "judge"), str(folder / "base")
    own = {"model_input_names": ["input_ids", "attention_mask"]} if kind == "untyped" else {}
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMOLLM2 if is_decoder else MINILM, **own)
    tokenizer.chat_template = _JUDGE if kind == "judge" else None
    sizes = _SMALL | {"vocab_size": len(tokenizer)}
    if is_decoder:
        config = transformers.Qwen3Config(**sizes, num_key_value_heads=1, head_dim=8)
        model = transformers.Qwen3ForCausalLM(config)
    elif kind in RERANKERS:
        config = transformers.BertConfig(**sizes, num_labels=1)
        model = transformers.BertForSequenceClassification(config)
    else:
        model = transformers.BertModel(transformers.BertConfig(**sizes))
    model.save_pretrained(base)
    tokenizer.save_pretrained(base)
    if kind == "bare":
        return base
    prompts = {
        "prompts": {"query": "Query: ", "other": "Find it: "},
        "default_prompt_name": "query",
    }
    if kind in RERANKERS:
        whole = CrossEncoder(base, **prompts)
    else:
        after = {
            "dense": [modules.Pooling(16, "cls"), modules.Dense(16, 8)],
            "decoder": [modules.Pooling(16, "lasttoken"), modules.Normalize()],
            "unusual": [modules.Pooling(16, ("max", "mean"), include_prompt=False)],
        }
        first = modules.Transformer(base, max_seq_length=128, do_lower_case=is_decoder)
        whole = SentenceTransformer(modules=[first, *after[kind]], **prompts)
    whole.save(str(folder / kind), create_model_card=False)
    return str(folder / kind)


@contextmanager
def serving_pooled(model, *words, engine=LibraryPooler):
    """The real server on a thread, with sentence-transformers in this process."""
    flags, engine_flags = read_flags([model, *words])
    recipe, options = recipe_of(model, engine_flags), ModelOptions(engine_flags=engine_flags)
    pooler = engine(recipe, engine_flags, "it was asked for")
    served = Embedder(recipe, PooledEncoder(recipe, engine_flags, None), pooler, options)
    app = app_for(lambda: served, options, settings_of(flags))
    given = {field.name: getattr(flags, field.name) for field in fields(RunOptions)}
    server = HttpServer(app, None, RunOptions(**given | {"shutdown_timeout": 0}))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        client = Client(listener.getsockname()[1], None)
        client.embedder, client.engine = served, pooler
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            while not app.state.service.loaded:
                assert thread.is_alive(), server.failure
                time.sleep(0.01)
            yield client
        finally:
            server.handle_exit(signal.SIGTERM, None)
            thread.join()
