// Each client's set-up, as in docs/clients.md, filled in for this server.

import { asJson, asShell } from "../lib/quoting.js";

const UNTESTED = "This set-up is untested.";

/** By what the model can do. */
export const SETUPS = { generate: forChat, embed: forEmbeddings, rerank: forReranking };

const curl = (url, key, body) => ({
  text: `curl ${asShell(url)} \\
  -H 'Authorization: Bearer ${key}' -H 'Content-Type: application/json' \\
  -d ${asShell(asJson(body))}`,
});

function forEmbeddings({ root, key, model }) {
  return {
    "OpenAI SDK for Python": {
      text: `from openai import OpenAI

client = OpenAI(base_url=${asJson(`${root}/v1`)}, api_key=${asJson(key)})
reply = client.embeddings.create(model=${asJson(model)}, input=["Hello"])
print(reply.data[0].embedding)`,
    },
    curl: curl(`${root}/v1/embeddings`, key, { model, input: ["Hello"] }),
  };
}

function forReranking({ root, key, model }) {
  const body = { model, query: "Where is Oslo?", documents: ["In Norway.", "Tea is hot."] };
  return { curl: curl(`${root}/v1/rerank`, key, body) };
}

function forChat({ root, key, model, context }) {
  const base = `${root}/v1`;
  const [ROOT, BASE, KEY, MODEL] = [root, base, key, model].map((text) => asJson(text));
  const hello = { model, messages: [{ role: "user", content: "Hello" }] };
  const provider = {
    npm: "@ai-sdk/openai-compatible",
    options: { baseURL: base, apiKey: key },
    models: { [model]: { limit: { context, output: Math.min(8192, context >> 2) } } },
  };
  return {
    "OpenAI SDK for Python": {
      text: `from openai import OpenAI

client = OpenAI(base_url=${BASE}, api_key=${KEY})
reply = client.responses.create(model=${MODEL}, input="Hello")
print(reply.output_text)`,
    },
    curl: curl(`${base}/chat/completions`, key, hello),
    "OpenAI SDK for Node": {
      text: `import OpenAI from "openai";

const client = new OpenAI({ baseURL: ${BASE}, apiKey: ${KEY} });
const reply = await client.responses.create({ model: ${MODEL}, input: "Hello" });
console.log(reply.output_text);`,
    },
    "Anthropic SDK": {
      note: "The URL has no /v1.",
      text: `from anthropic import Anthropic

client = Anthropic(base_url=${ROOT}, api_key=${KEY})
messages = [{"role": "user", "content": "Hello"}]
reply = client.messages.create(model=${MODEL}, max_tokens=1024, messages=messages)
print(reply.content[-1].text)`,
    },
    "OpenAI Agents SDK": {
      note: "Tracing is on by default and reports to OpenAI, so this turns it off.",
      text: `from agents import Agent, OpenAIResponsesModel, RunConfig, Runner
from openai import AsyncOpenAI

client = AsyncOpenAI(base_url=${BASE}, api_key=${KEY})
agent = Agent("assistant", model=OpenAIResponsesModel(${MODEL}, client))
config = RunConfig(tracing_disabled=True)
print(Runner.run_sync(agent, "Hello", run_config=config).final_output)`,
    },
    LangChain: {
      note: "On Responses, ChatOpenAI keeps the model's reasoning between turns.",
      text: `from langchain_openai import ChatOpenAI

model = ChatOpenAI(
    model=${MODEL},
    base_url=${BASE},
    api_key=${KEY},
    use_responses_api=True,
)
print(model.invoke("Hello").text)`,
    },
    "Pydantic AI": {
      text: `from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

provider = OpenAIProvider(base_url=${BASE}, api_key=${KEY})
agent = Agent(OpenAIChatModel(${MODEL}, provider=provider))
print(agent.run_sync("Hello").output)`,
    },
    LiteLLM: {
      note: "LITELLM_LOCAL_MODEL_COST_MAP=True keeps it from downloading a price list.",
      text: `import litellm

reply = litellm.completion(
    model=${asJson(`hosted_vllm/${model}`)},
    api_base=${BASE},
    api_key=${KEY},
    messages=[{"role": "user", "content": "Hello"}],
)`,
    },
    "Vercel AI SDK": {
      text: `import { createOpenAICompatible } from "@ai-sdk/openai-compatible";

const model = createOpenAICompatible({
  name: "toolwire",
  baseURL: ${BASE},
  apiKey: ${KEY},
  includeUsage: true,
})(${MODEL});`,
    },
    Codex: {
      note: `Put this in ~/.codex/config.toml, and run: TOOLWIRE_KEY=${key} codex`,
      text: `model = ${MODEL}
model_provider = "toolwire"
model_context_window = ${context}
web_search = "disabled"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
otel.metrics_exporter = "none"

[model_providers.toolwire]
name = "toolwire"
base_url = ${BASE}
env_key = "TOOLWIRE_KEY"`,
    },
    opencode: {
      note: "Put this in opencode.json.",
      text: asJson(
        { model: `toolwire/${model}`, share: "disabled", provider: { toolwire: provider } },
        "  ",
      ),
    },
    "Claude Code": {
      note: "With its own output limit, it would compact at once in a short context.",
      text: `export ANTHROPIC_BASE_URL=${asShell(root)} ANTHROPIC_AUTH_TOKEN=${key}
export ANTHROPIC_MODEL=${asShell(model)}
export ANTHROPIC_DEFAULT_HAIKU_MODEL="$ANTHROPIC_MODEL"
export ANTHROPIC_DEFAULT_SONNET_MODEL="$ANTHROPIC_MODEL"
export ANTHROPIC_DEFAULT_OPUS_MODEL="$ANTHROPIC_MODEL"
export CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 CLAUDE_CODE_MAX_CONTEXT_TOKENS=${context}
export CLAUDE_CODE_MAX_OUTPUT_TOKENS=${Math.min(32000, context >> 3)}
claude${context < 65536 ? " --tools Bash,Read,Edit,Write,Glob,Grep" : ""}`,
    },
    "Qwen Code": {
      note: `In ~/.qwen/settings.json, set model.generationConfig.contextWindowSize to ${context}.`,
      text: `OPENAI_BASE_URL=${asShell(base)} OPENAI_API_KEY=${key} \\
  OPENAI_MODEL=${asShell(model)} qwen --auth-type openai`,
    },
    Cline: {
      note: UNTESTED,
      text: `cline auth -p openai-compatible -b ${asShell(base)} -k ${key} -m ${asShell(model)}`,
    },
    smolagents: {
      note: UNTESTED,
      text: `from smolagents import OpenAIModel

model = OpenAIModel(${MODEL}, api_base=${BASE}, api_key=${KEY})`,
    },
  };
}
