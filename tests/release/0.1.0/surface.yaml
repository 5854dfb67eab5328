# Written by tests/release/record.py from the released code. Do not edit.
commands:
  toolwire:
    --help: {choices: null, required: false, takes: 0}
    --version: {choices: null, required: false, takes: 0}
    -h: {choices: null, required: false, takes: 0}
    command: {choices: [serve, chat, run, tools, formats, inspect, parse], required: true, takes: null}
  toolwire chat:
    --allow-exec: {choices: null, required: false, takes: 0}
    --allow-private: {choices: null, required: false, takes: 0}
    --api-key: {choices: null, required: false, takes: null}
    --base-url: {choices: null, required: false, takes: null}
    --conversation: {choices: null, required: false, takes: null}
    --debug: {choices: null, required: false, takes: 0}
    --help: {choices: null, required: false, takes: 0}
    --max-steps: {choices: null, required: false, takes: null}
    --max-tokens: {choices: null, required: false, takes: null}
    --mcp: {choices: null, required: false, takes: null}
    --memory: {choices: null, required: false, takes: '?'}
    --model: {choices: null, required: false, takes: null}
    --no-thinking: {choices: null, required: false, takes: 0}
    --provider: {choices: [toolwire, vllm, ollama, llamacpp, lmstudio, openai, openrouter], required: false, takes: null}
    --root: {choices: null, required: false, takes: null}
    --system: {choices: null, required: false, takes: null}
    --temperature: {choices: null, required: false, takes: null}
    --tool-format: {choices: [native, prompt, json, lfm2, llama], required: false, takes: null}
    --tools: {choices: null, required: false, takes: null}
    --tools-file: {choices: null, required: false, takes: null}
    --yes: {choices: null, required: false, takes: 0}
    -h: {choices: null, required: false, takes: 0}
    -y: {choices: null, required: false, takes: 0}
  toolwire formats:
    --help: {choices: null, required: false, takes: 0}
    -h: {choices: null, required: false, takes: 0}
  toolwire inspect:
    --chat-template: {choices: null, required: false, takes: null}
    --default-chat-template-kwargs: {choices: null, required: false, takes: null}
    --format: {choices: null, required: false, takes: null}
    --help: {choices: null, required: false, takes: 0}
    -h: {choices: null, required: false, takes: 0}
    model: {choices: null, required: true, takes: null}
  toolwire parse:
    --chunk: {choices: null, required: false, takes: null}
    --format: {choices: null, required: true, takes: null}
    --help: {choices: null, required: false, takes: 0}
    --jsonl: {choices: null, required: false, takes: 0}
    -h: {choices: null, required: false, takes: 0}
  toolwire run:
    --allow-exec: {choices: null, required: false, takes: 0}
    --allow-private: {choices: null, required: false, takes: 0}
    --api-key: {choices: null, required: false, takes: null}
    --base-url: {choices: null, required: false, takes: null}
    --conversation: {choices: null, required: false, takes: null}
    --debug: {choices: null, required: false, takes: 0}
    --help: {choices: null, required: false, takes: 0}
    --max-steps: {choices: null, required: false, takes: null}
    --max-tokens: {choices: null, required: false, takes: null}
    --mcp: {choices: null, required: false, takes: null}
    --memory: {choices: null, required: false, takes: '?'}
    --model: {choices: null, required: false, takes: null}
    --no-thinking: {choices: null, required: false, takes: 0}
    --output-format: {choices: [text, json], required: false, takes: null}
    --provider: {choices: [toolwire, vllm, ollama, llamacpp, lmstudio, openai, openrouter], required: false, takes: null}
    --root: {choices: null, required: false, takes: null}
    --system: {choices: null, required: false, takes: null}
    --temperature: {choices: null, required: false, takes: null}
    --tool-format: {choices: [native, prompt, json, lfm2, llama], required: false, takes: null}
    --tools: {choices: null, required: false, takes: null}
    --tools-file: {choices: null, required: false, takes: null}
    --yes: {choices: null, required: false, takes: 0}
    -h: {choices: null, required: false, takes: 0}
    -y: {choices: null, required: false, takes: 0}
    prompt: {choices: null, required: false, takes: '?'}
  toolwire serve:
    --allow-credentials: {choices: null, required: false, takes: 0}
    --allowed-headers: {choices: null, required: false, takes: +}
    --allowed-methods: {choices: null, required: false, takes: +}
    --allowed-origins: {choices: null, required: false, takes: +}
    --anthropic-disabled-thinking-effort: {choices: null, required: false, takes: null}
    --api-key: {choices: null, required: false, takes: +}
    --api-server-count: {choices: null, required: false, takes: null}
    --chat-template: {choices: null, required: false, takes: null}
    --chat-template-content-format: {choices: null, required: false, takes: null}
    --client-timeout: {choices: null, required: false, takes: null}
    --cohere-format: {choices: null, required: false, takes: null}
    --cohere-is-reasoning-model: {choices: null, required: false, takes: 0}
    --config: {choices: null, required: false, takes: null}
    --data-parallel-multi-port-external-lb: {choices: null, required: false, takes: 0}
    --data-parallel-supervisor-port: {choices: null, required: false, takes: null}
    --default-chat-template-kwargs: {choices: null, required: false, takes: null}
    --disable-access-log-for-endpoints: {choices: null, required: false, takes: null}
    --disable-auto-tool-choice: {choices: null, required: false, takes: 0}
    --disable-fastapi-docs: {choices: null, required: false, takes: 0}
    --disable-flash-late-interaction: {choices: null, required: false, takes: 0}
    --disable-force-include-usage: {choices: null, required: false, takes: 0}
    --disable-log-deltas: {choices: null, required: false, takes: 0}
    --disable-log-outputs: {choices: null, required: false, takes: 0}
    --disable-log-requests: {choices: null, required: false, takes: 0}
    --disable-offline-docs: {choices: null, required: false, takes: 0}
    --disable-per-request-metrics: {choices: null, required: false, takes: 0}
    --disable-prompt-tokens-details: {choices: null, required: false, takes: 0}
    --disable-request-id-headers: {choices: null, required: false, takes: 0}
    --disable-scale-out: {choices: null, required: false, takes: 0}
    --disable-server-load-tracking: {choices: null, required: false, takes: 0}
    --disable-ssl-refresh: {choices: null, required: false, takes: 0}
    --disable-tokenizer-info-endpoint: {choices: null, required: false, takes: 0}
    --disable-uvicorn-access-log: {choices: null, required: false, takes: 0}
    --dp-supervisor-probe-failure-threshold: {choices: null, required: false, takes: null}
    --dp-supervisor-probe-interval-s: {choices: null, required: false, takes: null}
    --dp-supervisor-probe-timeout-s: {choices: null, required: false, takes: null}
    --enable-auto-tool-choice: {choices: null, required: false, takes: 0}
    --enable-fastapi-docs: {choices: null, required: false, takes: 0}
    --enable-flash-late-interaction: {choices: null, required: false, takes: 0}
    --enable-force-include-usage: {choices: null, required: false, takes: 0}
    --enable-log-deltas: {choices: null, required: false, takes: 0}
    --enable-log-outputs: {choices: null, required: false, takes: 0}
    --enable-log-requests: {choices: null, required: false, takes: 0}
    --enable-offline-docs: {choices: null, required: false, takes: 0}
    --enable-per-request-metrics: {choices: null, required: false, takes: 0}
    --enable-prompt-tokens-details: {choices: null, required: false, takes: 0}
    --enable-request-id-headers: {choices: null, required: false, takes: 0}
    --enable-scale-out: {choices: null, required: false, takes: 0}
    --enable-server-load-tracking: {choices: null, required: false, takes: 0}
    --enable-ssl-refresh: {choices: null, required: false, takes: 0}
    --enable-tokenizer-info-endpoint: {choices: null, required: false, takes: 0}
    --enable-uvicorn-access-log: {choices: null, required: false, takes: 0}
    --encoding-cache-mb: {choices: null, required: false, takes: null}
    --engine: {choices: [auto, vllm, transformers], required: false, takes: null}
    --exclude-tools-when-tool-choice-none: {choices: null, required: false, takes: 0}
    --fingerprint-mode: {choices: null, required: false, takes: null}
    --fingerprint-value: {choices: null, required: false, takes: null}
    --format: {choices: null, required: false, takes: null}
    --grpc: {choices: null, required: false, takes: 0}
    --grpc-port: {choices: null, required: false, takes: null}
    --h11-max-header-count: {choices: null, required: false, takes: null}
    --h11-max-incomplete-event-size: {choices: null, required: false, takes: null}
    --headless: {choices: null, required: false, takes: 0}
    --headless-client-handshake-address: {choices: null, required: false, takes: null}
    --help: {choices: null, required: false, takes: 0}
    --host: {choices: null, required: false, takes: null}
    --log-error-stack: {choices: null, required: false, takes: 0}
    --log-format: {choices: [plain, json], required: false, takes: null}
    --log-level: {choices: [CRITICAL, ERROR, WARNING, INFO, DEBUG, NOTSET], required: false, takes: null}
    --lora-modules: {choices: null, required: false, takes: +}
    --max-body-mb: {choices: null, required: false, takes: null}
    --max-choices: {choices: null, required: false, takes: null}
    --max-header-bytes: {choices: null, required: false, takes: null}
    --max-headers: {choices: null, required: false, takes: null}
    --max-json-values: {choices: null, required: false, takes: null}
    --max-log-len: {choices: null, required: false, takes: null}
    --max-messages: {choices: null, required: false, takes: null}
    --max-nesting: {choices: null, required: false, takes: null}
    --max-open-body-mb: {choices: null, required: false, takes: null}
    --max-open-requests: {choices: null, required: false, takes: null}
    --max-stop-length: {choices: null, required: false, takes: null}
    --max-stops: {choices: null, required: false, takes: null}
    --max-tokenize-tokens: {choices: null, required: false, takes: null}
    --max-tools: {choices: null, required: false, takes: null}
    --middleware: {choices: null, required: false, takes: +}
    --mm-tensor-refs-config: {choices: null, required: false, takes: null}
    --model: {choices: null, required: false, takes: null}
    --no-allow-credentials: {choices: null, required: false, takes: 0}
    --no-cohere-is-reasoning-model: {choices: null, required: false, takes: 0}
    --no-data-parallel-multi-port-external-lb: {choices: null, required: false, takes: 0}
    --no-disable-fastapi-docs: {choices: null, required: false, takes: 0}
    --no-disable-uvicorn-access-log: {choices: null, required: false, takes: 0}
    --no-enable-auto-tool-choice: {choices: null, required: false, takes: 0}
    --no-enable-flash-late-interaction: {choices: null, required: false, takes: 0}
    --no-enable-force-include-usage: {choices: null, required: false, takes: 0}
    --no-enable-log-deltas: {choices: null, required: false, takes: 0}
    --no-enable-log-outputs: {choices: null, required: false, takes: 0}
    --no-enable-log-requests: {choices: null, required: false, takes: 0}
    --no-enable-offline-docs: {choices: null, required: false, takes: 0}
    --no-enable-per-request-metrics: {choices: null, required: false, takes: 0}
    --no-enable-prompt-tokens-details: {choices: null, required: false, takes: 0}
    --no-enable-request-id-headers: {choices: null, required: false, takes: 0}
    --no-enable-scale-out: {choices: null, required: false, takes: 0}
    --no-enable-server-load-tracking: {choices: null, required: false, takes: 0}
    --no-enable-ssl-refresh: {choices: null, required: false, takes: 0}
    --no-enable-tokenizer-info-endpoint: {choices: null, required: false, takes: 0}
    --no-exclude-tools-when-tool-choice-none: {choices: null, required: false, takes: 0}
    --no-grpc: {choices: null, required: false, takes: 0}
    --no-headless: {choices: null, required: false, takes: 0}
    --no-log-error-stack: {choices: null, required: false, takes: 0}
    --no-return-tokens-as-token-ids: {choices: null, required: false, takes: 0}
    --no-tokens-only: {choices: null, required: false, takes: 0}
    --no-trust-request-chat-template: {choices: null, required: false, takes: 0}
    --no-trust-request-mm-kwargs: {choices: null, required: false, takes: 0}
    --port: {choices: null, required: false, takes: null}
    --reasoning-effort-map: {choices: null, required: false, takes: null}
    --reasoning-parser: {choices: null, required: false, takes: null}
    --reasoning-parser-plugin: {choices: null, required: false, takes: null}
    --response-role: {choices: null, required: false, takes: null}
    --return-tokens-as-token-ids: {choices: null, required: false, takes: 0}
    --root-path: {choices: null, required: false, takes: null}
    --served-model-name: {choices: null, required: false, takes: +}
    --shutdown-timeout: {choices: null, required: false, takes: null}
    --sse-keep-alive-interval: {choices: null, required: false, takes: null}
    --ssl-ca-certs: {choices: null, required: false, takes: null}
    --ssl-cert-reqs: {choices: [0, 1, 2], required: false, takes: null}
    --ssl-certfile: {choices: null, required: false, takes: null}
    --ssl-ciphers: {choices: null, required: false, takes: null}
    --ssl-keyfile: {choices: null, required: false, takes: null}
    --tokens-only: {choices: null, required: false, takes: 0}
    --tool-call-parser: {choices: null, required: false, takes: null}
    --tool-parser-plugin: {choices: null, required: false, takes: null}
    --tool-server: {choices: null, required: false, takes: null}
    --tool-strict-level: {choices: [auto, function, parameter], required: false, takes: null}
    --trust-request-chat-template: {choices: null, required: false, takes: 0}
    --trust-request-mm-kwargs: {choices: null, required: false, takes: 0}
    --turn-cache-mb: {choices: null, required: false, takes: null}
    --uds: {choices: null, required: false, takes: null}
    --uvicorn-log-level: {choices: [critical, error, warning, info, debug, trace], required: false, takes: null}
    -asc: {choices: null, required: false, takes: null}
    -h: {choices: null, required: false, takes: 0}
  toolwire tools:
    --help: {choices: null, required: false, takes: 0}
    -h: {choices: null, required: false, takes: 0}
    action: {choices: [list, demo], required: true, takes: A...}
  toolwire tools demo:
    --allow-exec: {choices: null, required: false, takes: 0}
    --allow-private: {choices: null, required: false, takes: 0}
    --api-key: {choices: null, required: false, takes: null}
    --base-url: {choices: null, required: false, takes: null}
    --conversation: {choices: null, required: false, takes: null}
    --debug: {choices: null, required: false, takes: 0}
    --help: {choices: null, required: false, takes: 0}
    --max-steps: {choices: null, required: false, takes: null}
    --max-tokens: {choices: null, required: false, takes: null}
    --mcp: {choices: null, required: false, takes: null}
    --memory: {choices: null, required: false, takes: '?'}
    --model: {choices: null, required: false, takes: null}
    --no-thinking: {choices: null, required: false, takes: 0}
    --output-format: {choices: [text, json], required: false, takes: null}
    --prompt: {choices: null, required: false, takes: null}
    --provider: {choices: [toolwire, vllm, ollama, llamacpp, lmstudio, openai, openrouter], required: false, takes: null}
    --root: {choices: null, required: false, takes: null}
    --system: {choices: null, required: false, takes: null}
    --temperature: {choices: null, required: false, takes: null}
    --tool-format: {choices: [native, prompt, json, lfm2, llama], required: false, takes: null}
    --tools: {choices: null, required: false, takes: null}
    --tools-file: {choices: null, required: false, takes: null}
    --yes: {choices: null, required: false, takes: 0}
    -h: {choices: null, required: false, takes: 0}
    -y: {choices: null, required: false, takes: 0}
  toolwire tools list:
    --allow-exec: {choices: null, required: false, takes: 0}
    --allow-private: {choices: null, required: false, takes: 0}
    --help: {choices: null, required: false, takes: 0}
    --mcp: {choices: null, required: false, takes: null}
    --root: {choices: null, required: false, takes: null}
    --tools: {choices: null, required: false, takes: null}
    --tools-file: {choices: null, required: false, takes: null}
    --yes: {choices: null, required: false, takes: 0}
    -h: {choices: null, required: false, takes: 0}
    -y: {choices: null, required: false, takes: 0}
format files:
  object.toml:
    call_id: null
    calls: '{"name": "dim_lamp", "parameters": {"level": 40, "a&b": ["é", true]}}; {"name": "read_meter", "parameters": {}}'
    detect: []
    instructions: 'You can call these tools:

      {"name": "dim_lamp", "parameters": {"type": "object"}}

      {"name": "read_meter", "parameters": {"type": "object"}}


      To call a tool, write exactly this form, with the tool''s own name and arguments:

      {"name": "tool_name", "parameters": {"argument_name": "value"}}

      The result arrives in the next message. When no tool is needed, answer in plain text.'
    models: ''
    name: object
    priority: 0
    reasoning_parsers: []
    replies:
    - - Hm.
      - null
      - - - dim_lamp
          - '{"level": 40}'
        - - read_meter
          - '{}'
    - - null
      - 'Too late: {"name": "read_meter", "parameters": {}}'
      - []
    result: '<tool_response>

      Dimmed.

      </tool_response>'
    stops: []
    tool_parsers: []
  tagged.toml:
    call_id: '{name}:{index}'
    calls: '<acts>

      <act dim_lamp>

      <set key="level">40</set>

      <set key="a&amp;b">[''é'', True]</set>

      </act>

      <act read_meter>

      </act>

      </acts>'
    detect:
    - - <acts>
    - - '<act '
      - '<set '
    instructions: 'Tools:

      {"name": "dim_lamp", "parameters": {"type": "object"}}

      {"name": "read_meter", "parameters": {"type": "object"}}

      Call one so:

      <acts>

      <act tool_name>

      <set key="argument_name">value</set>

      </act>

      </acts>'
    models: Lamps, première série
    name: tagged
    priority: 5
    reasoning_parsers:
    - lamp_plan
    replies:
    - - Dark.
      - On it.
      - - - dim_lamp
          - '{"a&b": [1]}'
        - - read_meter
          - '{}'
    - - null
      - null
      - - - dim_lamp
          - '{"level": 40}'
    - - Late.
      - One two.
      - []
    - - null
      - null
      - - - dim_lamp
          - '{"level": 40, "on": true}'
        - - read_meter
          - '{}'
    - - null
      - null
      - - - dim_lamp
          - '{"room": "attic"}'
    - - null
      - <go>undeclared{}</go>
      - []
    result: <got>Dimmed.</got>
    stops:
    - <halt>
    tool_parsers:
    - lamp_tags
format names:
- deepseek-dsml
- deepseek-v3
- deepseek-v31
- gemma
- glm
- granite
- harmony
- hermes
- kimi-k2
- kimi-k3
- lfm2
- llama-function
- llama-json
- minimax
- mistral
- olmo3
- phi4
- pythonic
- qwen-xml
- seed-oss
- smollm2
memory:
  default:
  - content: Shout.
    role: user
  - content: One moment.
    reasoning: It needs a tool.
    role: assistant
    tool_calls:
    - function:
        arguments: '{"text": "潮 é"}'
        name: shout
      id: call_1
      type: function
  - content: 潮 É
    role: tool
    tool_call_id: call_1
  - content: Shouted 🙂
    role: assistant
  - content: And now?
    role: user
  - content: "Two lines,\r\nand \"quotes\"."
    role: assistant
  other:
  - content: Hello.
    role: user
  - content: Another conversation.
    role: assistant
metrics:
  toolwire_cache_lookups_total: {labels: {cache: [grammar, prompt, encoding, turn, message, block], result: [hit, miss]}, type: counter}
  toolwire_first_output_seconds_bucket: {labels: {dialect: [chat, responses, messages, completions, other], le: ['0.005', '0.01', '0.025', '0.05', '0.1', '0.25', '0.5', '1.0', '2.5', '5.0', '10.0', '30.0', '60.0', '120.0', '300.0', '600.0', '1800.0', +Inf]}, type: histogram}
  toolwire_first_output_seconds_count: {labels: {dialect: [chat, responses, messages, completions, other]}, type: histogram}
  toolwire_first_output_seconds_sum: {labels: {dialect: [chat, responses, messages, completions, other]}, type: histogram}
  toolwire_grammar_seconds_bucket: {labels: {le: ['0.005', '0.01', '0.025', '0.05', '0.075', '0.1', '0.25', '0.5', '0.75', '1.0', '2.5', '5.0', '7.5', '10.0', +Inf]}, type: histogram}
  toolwire_grammar_seconds_count: {labels: {}, type: histogram}
  toolwire_grammar_seconds_sum: {labels: {}, type: histogram}
  toolwire_open_requests: {labels: {}, type: gauge}
  toolwire_request_seconds_bucket: {labels: {dialect: [chat, responses, messages, completions, other], le: ['0.005', '0.01', '0.025', '0.05', '0.1', '0.25', '0.5', '1.0', '2.5', '5.0', '10.0', '30.0', '60.0', '120.0', '300.0', '600.0', '1800.0', +Inf], outcome: [ok, client_error, overloaded, server_error, disconnected]}, type: histogram}
  toolwire_request_seconds_count: {labels: {dialect: [chat, responses, messages, completions, other], outcome: [ok, client_error, overloaded, server_error, disconnected]}, type: histogram}
  toolwire_request_seconds_sum: {labels: {dialect: [chat, responses, messages, completions, other], outcome: [ok, client_error, overloaded, server_error, disconnected]}, type: histogram}
  toolwire_requests_total: {labels: {dialect: [chat, responses, messages, completions, other], outcome: [ok, client_error, overloaded, server_error, disconnected]}, type: counter}
  toolwire_tool_calls_total: {labels: {outcome: [valid, invalid, cut]}, type: counter}
options:
  Agent:
  - append
  - auto_execute
  - force_tool
  - format
  - keep_tools
  - max_calls
  - max_result_chars
  - max_steps
  - replace_instructions
  - require_object
  - sampling
  - system
  - thinking
  - tool_choice
  - validate
  create_app:
  - allow_credentials
  - allowed_headers
  - allowed_methods
  - allowed_origins
  - api_keys
  - chat_template
  - chat_template_kwargs
  - disable_fastapi_docs
  - enable_force_include_usage
  - enable_log_requests
  - encoding_cache_mb
  - engine
  - engine_flags
  - format
  - max_body_mb
  - max_choices
  - max_json_values
  - max_log_len
  - max_messages
  - max_nesting
  - max_open_body_mb
  - max_open_requests
  - max_stop_length
  - max_stops
  - max_tools
  - parser
  - reasoning_parser
  - root_path
  - served_model_names
  - sse_keep_alive_interval
  - tool_strict_level
  - turn_cache_mb
  - vllm_flags
python:
  toolwire.agent.Agent: (tools=0, *, base_url=0, model=0, api_key=0, timeout=0, history=0, memory=0, conversation_id=0, **options)
  toolwire.agent.Agent.aresume: async (self, paused, approved=0)
  toolwire.agent.Agent.arun: async (self, prompt, **options)
  toolwire.agent.Agent.conversation_id: null
  toolwire.agent.Agent.history: null
  toolwire.agent.Agent.resume: (self, paused, approved=0)
  toolwire.agent.Agent.run: (self, prompt, **options)
  toolwire.agent.Agent.stream: (self, prompt, *, tools=0, history=0, **options)
  toolwire.agent.Agent.tools: null
  toolwire.agent.AnthropicTools: (registry, tools=0, *, strict=0)
  toolwire.agent.AnthropicTools.ahandle: async (self, call)
  toolwire.agent.AnthropicTools.arespond: async (self, message)
  toolwire.agent.AnthropicTools.definitions: null
  toolwire.agent.AnthropicTools.handle: (self, call)
  toolwire.agent.AnthropicTools.respond: (self, message)
  toolwire.agent.Arguments: (text)
  toolwire.agent.Arguments.text: null
  toolwire.agent.CallStart: (name, model_id=0)
  toolwire.agent.CallStart.model_id: null
  toolwire.agent.CallStart.name: null
  toolwire.agent.LangChainTools: (registry, tools=0, *, strict=0)
  toolwire.agent.LangChainTools.ahandle: async (self, call)
  toolwire.agent.LangChainTools.arespond: async (self, message)
  toolwire.agent.LangChainTools.definitions: null
  toolwire.agent.LangChainTools.handle: (self, call)
  toolwire.agent.LangChainTools.respond: (self, message)
  toolwire.agent.OpenAITools: (registry, tools=0, *, strict=0)
  toolwire.agent.OpenAITools.ahandle: async (self, call)
  toolwire.agent.OpenAITools.arespond: async (self, message)
  toolwire.agent.OpenAITools.definitions: null
  toolwire.agent.OpenAITools.handle: (self, call)
  toolwire.agent.OpenAITools.respond: (self, message)
  toolwire.agent.Reasoning: (text)
  toolwire.agent.Reasoning.text: null
  toolwire.agent.Registry: (tools=0, *, approve=0)
  toolwire.agent.Registry.__contains__: (self, name)
  toolwire.agent.Registry.__iter__: (self)
  toolwire.agent.Registry.add: (self, tool)
  toolwire.agent.Registry.aexecute: async (self, call, *, validate=0, require_object=0, approved=0)
  toolwire.agent.Registry.approve: null
  toolwire.agent.Registry.clear: (self)
  toolwire.agent.Registry.definitions: (self, strict=0)
  toolwire.agent.Registry.execute: (self, call, **checks)
  toolwire.agent.Registry.get: (self, name, version=0)
  toolwire.agent.Registry.list: (self)
  toolwire.agent.Registry.register: (self, function, *, name=0, description=0, parameters=0, version=0, **settings)
  toolwire.agent.Registry.select: (self, names=0)
  toolwire.agent.Registry.unregister: (self, name, version=0)
  toolwire.agent.Run: (backend, tools, options, messages, conversation_id, keep)
  toolwire.agent.Run.__aiter__: (self)
  toolwire.agent.Run.__iter__: (self)
  toolwire.agent.Run.approve: (self, calls=0)
  toolwire.agent.Run.cancel: (self)
  toolwire.agent.Run.result: null
  toolwire.agent.RunResult: (text, tool_calls, tool_results, pending, reasoning, replies, iterations, is_complete, usage, error, conversation_id)
  toolwire.agent.RunResult.conversation_id: null
  toolwire.agent.RunResult.error: null
  toolwire.agent.RunResult.is_complete: null
  toolwire.agent.RunResult.iterations: null
  toolwire.agent.RunResult.pending: null
  toolwire.agent.RunResult.reasoning: null
  toolwire.agent.RunResult.replies: null
  toolwire.agent.RunResult.text: null
  toolwire.agent.RunResult.tool_calls: null
  toolwire.agent.RunResult.tool_results: null
  toolwire.agent.RunResult.usage: null
  toolwire.agent.Text: (text)
  toolwire.agent.Text.text: null
  toolwire.agent.Tool: (name, description, parameters, function, version=0, strict=0, timeout=0, needs_approval=0, aliases=0, signature=0)
  toolwire.agent.Tool.aliases: null
  toolwire.agent.Tool.bind: (self, arguments, validate, require_object)
  toolwire.agent.Tool.definition: (self, strict=0)
  toolwire.agent.Tool.description: null
  toolwire.agent.Tool.function: null
  toolwire.agent.Tool.name: null
  toolwire.agent.Tool.needs_approval: null
  toolwire.agent.Tool.parameters: null
  toolwire.agent.Tool.signature: null
  toolwire.agent.Tool.strict: null
  toolwire.agent.Tool.timeout: null
  toolwire.agent.Tool.version: null
  toolwire.agent.ToolCall: (name, arguments=0, id=0, raw=0, created_at=0)
  toolwire.agent.ToolCall.arguments: null
  toolwire.agent.ToolCall.created_at: null
  toolwire.agent.ToolCall.id: null
  toolwire.agent.ToolCall.name: null
  toolwire.agent.ToolCall.raw: null
  toolwire.agent.ToolError: (code, message)
  toolwire.agent.ToolError.code: null
  toolwire.agent.ToolError.message: null
  toolwire.agent.ToolError.to_dict: (self)
  toolwire.agent.ToolResult: (tool_call_id, name, result=0, error=0, started_at=0, ended_at=0)
  toolwire.agent.ToolResult.content: null
  toolwire.agent.ToolResult.cut: (self, limit)
  toolwire.agent.ToolResult.ended_at: null
  toolwire.agent.ToolResult.error: null
  toolwire.agent.ToolResult.name: null
  toolwire.agent.ToolResult.result: null
  toolwire.agent.ToolResult.started_at: null
  toolwire.agent.ToolResult.success: null
  toolwire.agent.ToolResult.tool_call_id: null
  toolwire.agent.builtin_tools: (root=0, *, approve=0, ask=0, allow_exec=0, allow_private=0)
  toolwire.agent.connect_mcp: (registry, config)
  toolwire.parsers.Arguments: (text)
  toolwire.parsers.Arguments.text: null
  toolwire.parsers.Call: (name, arguments, id=0, raw=0)
  toolwire.parsers.Call.arguments: null
  toolwire.parsers.Call.id: null
  toolwire.parsers.Call.name: null
  toolwire.parsers.Call.raw: null
  toolwire.parsers.CallEnd: (status, raw, model_id=0)
  toolwire.parsers.CallEnd.model_id: null
  toolwire.parsers.CallEnd.raw: null
  toolwire.parsers.CallEnd.status: null
  toolwire.parsers.CallStart: (name, model_id=0)
  toolwire.parsers.CallStart.model_id: null
  toolwire.parsers.CallStart.name: null
  toolwire.parsers.Event: null
  toolwire.parsers.Format: (name, models, dialects, reasoning, reasoning_anywhere, answer, ignore, result, instructions, call_id, stops, detect, priority, tool_parsers, reasoning_parsers)
  toolwire.parsers.Format.answer: null
  toolwire.parsers.Format.call_id: null
  toolwire.parsers.Format.detect: null
  toolwire.parsers.Format.dialects: null
  toolwire.parsers.Format.ignore: null
  toolwire.parsers.Format.instructions: null
  toolwire.parsers.Format.models: null
  toolwire.parsers.Format.name: null
  toolwire.parsers.Format.preferring: (self, dialect)
  toolwire.parsers.Format.priority: null
  toolwire.parsers.Format.reasoning: null
  toolwire.parsers.Format.reasoning_anywhere: null
  toolwire.parsers.Format.reasoning_parsers: null
  toolwire.parsers.Format.result: null
  toolwire.parsers.Format.stops: null
  toolwire.parsers.Format.tool_parsers: null
  toolwire.parsers.FormatError: (*args)
  toolwire.parsers.OutputParser: (*args, **kwargs)
  toolwire.parsers.OutputParser.feed: (self, text)
  toolwire.parsers.OutputParser.finish: (self, cut=0)
  toolwire.parsers.Parser: (format, tools=0, in_reasoning=0, *, calls=0, calls_after_text=0)
  toolwire.parsers.Parser.feed: (self, text)
  toolwire.parsers.Parser.finish: (self, cut=0)
  toolwire.parsers.Parser.open_blocks: null
  toolwire.parsers.Reasoning: (text)
  toolwire.parsers.Reasoning.text: null
  toolwire.parsers.Reply: (content=0, reasoning=0, calls=0)
  toolwire.parsers.Reply.calls: null
  toolwire.parsers.Reply.content: null
  toolwire.parsers.Reply.reasoning: null
  toolwire.parsers.Text: (text)
  toolwire.parsers.Text.text: null
  toolwire.parsers.build_format: (table)
  toolwire.parsers.describe_tools: (format, tools)
  toolwire.parsers.fold: (events)
  toolwire.parsers.format_names: ()
  toolwire.parsers.load_format: (name_or_path)
  toolwire.parsers.parse: (text, format, tools=0, in_reasoning=0, cut=0)
  toolwire.parsers.write_calls: (format, calls, first_index=0)
  toolwire.parsers.write_result: (format, text)
  toolwire.server.LoadError: (*args)
  toolwire.server.create_app: (model, **options)
routes:
- DELETE /responses/{response_id}
- DELETE /v1/responses/{response_id}
- GET /health
- GET /health/live
- GET /metrics
- GET /models
- GET /models/{name:path}
- GET /openapi.json
- GET /responses/{response_id}
- GET /v1/models
- GET /v1/models/{name:path}
- GET /v1/responses/{response_id}
- HEAD /health
- HEAD /health/live
- HEAD /openapi.json
- POST /chat/completions
- POST /completions
- POST /detokenize
- POST /messages
- POST /messages/count_tokens
- POST /responses
- POST /responses/{operation}
- POST /tokenize
- POST /v1/chat/completions
- POST /v1/completions
- POST /v1/detokenize
- POST /v1/messages
- POST /v1/messages/count_tokens
- POST /v1/responses
- POST /v1/responses/{operation}
- POST /v1/tokenize
