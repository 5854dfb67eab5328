"""Run in LiteLLM's own environment: litellm_loop.py MODEL URL QUESTION TOO_LONG_FILE"""

import json
import sys
from pathlib import Path

import litellm

model, url, question, too_long = sys.argv[1:]
properties = {"path": {"type": "string"}, "pattern": {"type": "string"}}
grep = {"name": "grep", "parameters": {"type": "object", "properties": properties}}
target = {"model": model, "api_base": url, "api_key": "dummy", "stream": True, "max_tokens": 999}
messages, calls = [{"role": "user", "content": question}], []
for _ in range(2):
    tools = [{"type": "function", "function": grep}]
    chunks = list(litellm.completion(**target, messages=messages, tools=tools))
    reply = litellm.stream_chunk_builder(chunks).choices[0].message
    messages.append(reply.model_dump())
    for call in reply.tool_calls or []:
        calls.append(json.loads(call.function.arguments))
        output = f"found in {calls[-1]['path']}"
        messages.append({"role": "tool", "tool_call_id": call.id, "content": output})
overflow = None
try:
    messages = [{"role": "user", "content": Path(too_long).read_text()}]
    list(litellm.completion(**target, messages=messages))
except Exception as error:
    overflow = type(error).__name__
print(json.dumps({"calls": calls, "answer": reply.content, "overflow": overflow}))
