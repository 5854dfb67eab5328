# Written by tests/release/record.py from the released code. Do not edit.
commands:
  toolwire:
    --help: {choices: null, default: ==SUPPRESS==, required: false, takes: 0}
    --version: {choices: null, default: ==SUPPRESS==, required: false, takes: 0}
    -h: {choices: null, default: ==SUPPRESS==, required: false, takes: 0}
    command: {choices: [serve, chat, run, tools, formats, inspect, parse], default: null, required: true, takes: null}
  toolwire chat:
    --allow-exec: {choices: null, default: false, required: false, takes: 0}
    --allow-private: {choices: null, default: false, required: false, takes: 0}
    --api-key: {choices: null, default: null, required: false, takes: null}
    --base-url: {choices: null, default: null, required: false, takes: null}
    --conversation: {choices: null, default: null, required: false, takes: null}
    --debug: {choices: null, default: false, required: false, takes: 0}
    --help: {choices: null, default: ==SUPPRESS==, required: false, takes: 0}
    --max-steps: {choices: null, default: 5, required: false, takes: null}
    --max-tokens: {choices: null, default: null, required: false, takes: null}
    --mcp: {choices: null, default: null, required: false, takes: null}
    --memory: {choices: null, default: null, required: false, takes: '?'}
    --model: {choices: null, default: null, required: false, takes: null}
    --no-thinking: {choices: null, default: false, required: false, takes: 0}
    --provider: {choices: [toolwire, vllm, ollama, llamacpp, lmstudio, openai, openrouter], default: null, required: false, takes: null}
    --root: {choices: null, default: ., required: false, takes: null}
    --system: {choices: null, default: null, required: false, takes: null}
    --temperature: {choices: null, default: null, required: false, takes: null}
    --tool-format: {choices: [native, prompt, json, lfm2, llama], default: native, required: false, takes: null}
    --tools: {choices: null, default: null, required: false, takes: null}
    --tools-file: {choices: null, default: [], required: false, takes: null}
    --yes: {choices: null, default: false, required: false, takes: 0}
    -h: {choices: null, default: ==SUPPRESS==, required: false, takes: 0}
    -y: {choices: null, default: false, required: false, takes: 0}
  toolwire formats:
    --help: {choices: null, default: ==SUPPRESS==, required: false, takes: 0}
    -h: {choices: null, default: ==SUPPRESS==, required: false, takes: 0}
  toolwire inspect:
    --chat-template: {choices: null, default: null, required: false, takes: null}
    --default-chat-template-kwargs: {choices: null, default: '{}', required: false, takes: null}
    --format: {choices: null, default: null, required: false, takes: null}
    --help: {choices: null, default: ==SUPPRESS==, required: false, takes: 0}
    -h: {choices: null, default: ==SUPPRESS==, required: false, takes: 0}
    model: {choices: null, default: null, required: true, takes: null}
  toolwire parse:
    --chunk: {choices: null, default: null, required: false, takes: null}
    --format: {choices: null, default: null, required: true, takes: null}
    --help: {choices: null, default: ==SUPPRESS==, required: false, takes: 0}
    --jsonl: {choices: null, default: false, required: false, takes: 0}
    -h: {choices: null, default: ==SUPPRESS==, required: false, takes: 0}
  toolwire run:
    --allow-exec: {choices: null, default: false, required: false, takes: 0}
    --allow-private: {choices: null, default: false, required: false, takes: 0}
    --api-key: {choices: null, default: null, required: false, takes: null}
    --base-url: {choices: null, default: null, required: false, takes: null}
    --conversation: {choices: null, default: null, required: false, takes: null}
    --debug: {choices: null, default: false, required: false, takes: 0}
    --help: {choices: null, default: ==SUPPRESS==, required: false, takes: 0}
    --max-steps: {choices: null, default: 5, required: false, takes: null}
    --max-tokens: {choices: null, default: null, required: false, takes: null}
    --mcp: {choices: null, default: null, required: false, takes: null}
    --memory: {choices: null, default: null, required: false, takes: '?'}
    --model: {choices: null, default: null, required: false, takes: null}
    --no-thinking: {choices: null, default: false, required: false, takes: 0}
    --output-format: {choices: [text, json], default: text, required: false, takes: null}
    --provider: {choices: [toolwire, vllm, ollama, llamacpp, lmstudio, openai, openrouter], default: null, required: false, takes: null}
    --root: {choices: null, default: ., required: false, takes: null}
    --system: {choices: null, default: null, required: false, takes: null}
    --temperature: {choices: null, default: null, required: false, takes: null}
    --tool-format: {choices: [native, prompt, json, lfm2, llama], default: native, required: false, takes: null}
    --tools: {choices: null, default: null, required: false, takes: null}
    --tools-file: {choices: null, default: [], required: false, takes: null}
    --yes: {choices: null, default: false, required: false, takes: 0}
    -h: {choices: null, default: ==SUPPRESS==, required: false, takes: 0}
    -y: {choices: null, default: false, required: false, takes: 0}
    prompt: {choices: null, default: null, required: false, takes: '?'}
  toolwire serve:
    --allow-credentials: {choices: null, default: null, required: false, takes: 0}
    --allowed-headers: {choices: null, default: null, required: false, takes: +}
    --allowed-methods: {choices: null, default: null, required: false, takes: +}
    --allowed-origins: {choices: null, default: null, required: false, takes: +}
    --anthropic-disabled-thinking-effort: {choices: null, default: null, required: false, takes: null}
    --api-key: {choices: null, default: null, required: false, takes: +}
    --api-server-count: {choices: null, default: null, required: false, takes: null}
    --chat-template: {choices: null, default: null, required: false, takes: null}
    --chat-template-content-format: {choices: null, default: null, required: false, takes: null}
    --client-timeout: {choices: null, default: 120, required: false, takes: null}
    --cohere-format: {choices: null, default: null, required: false, takes: null}
    --cohere-is-reasoning-model: {choices: null, default: null, required: false, takes: 0}
    --config: {choices: null, default: null, required: false, takes: null}
    --data-parallel-multi-port-external-lb: {choices: null, default: null, required: false, takes: 0}
    --data-parallel-supervisor-port: {choices: null, default: null, required: false, takes: null}
    --default-chat-template-kwargs: {choices: null, default: {}, required: false, takes: null}
    --disable-access-log-for-endpoints: {choices: null, default: '', required: false, takes: null}
    --disable-auto-tool-choice: {choices: null, default: null, required: false, takes: 0}
    --disable-fastapi-docs: {choices: null, default: null, required: false, takes: 0}
    --disable-flash-late-interaction: {choices: null, default: null, required: false, takes: 0}
    --disable-force-include-usage: {choices: null, default: null, required: false, takes: 0}
    --disable-log-deltas: {choices: null, default: null, required: false, takes: 0}
    --disable-log-outputs: {choices: null, default: null, required: false, takes: 0}
    --disable-log-requests: {choices: null, default: null, required: false, takes: 0}
    --disable-offline-docs: {choices: null, default: null, required: false, takes: 0}
    --disable-per-request-metrics: {choices: null, default: null, required: false, takes: 0}
    --disable-prompt-tokens-details: {choices: null, default: null, required: false, takes: 0}
    --disable-request-id-headers: {choices: null, default: null, required: false, takes: 0}
    --disable-scale-out: {choices: null, default: null, required: false, takes: 0}
    --disable-server-load-tracking: {choices: null, default: null, required: false, takes: 0}
    --disable-ssl-refresh: {choices: null, default: null, required: false, takes: 0}
    --disable-tokenizer-info-endpoint: {choices: null, default: null, required: false, takes: 0}
    --disable-uvicorn-access-log: {choices: null, default: null, required: false, takes: 0}
    --dp-supervisor-probe-failure-threshold: {choices: null, default: null, required: false, takes: null}
    --dp-supervisor-probe-interval-s: {choices: null, default: null, required: false, takes: null}
    --dp-supervisor-probe-timeout-s: {choices: null, default: null, required: false, takes: null}
    --enable-auto-tool-choice: {choices: null, default: null, required: false, takes: 0}
    --enable-fastapi-docs: {choices: null, default: null, required: false, takes: 0}
    --enable-flash-late-interaction: {choices: null, default: null, required: false, takes: 0}
    --enable-force-include-usage: {choices: null, default: null, required: false, takes: 0}
    --enable-log-deltas: {choices: null, default: null, required: false, takes: 0}
    --enable-log-outputs: {choices: null, default: null, required: false, takes: 0}
    --enable-log-requests: {choices: null, default: null, required: false, takes: 0}
    --enable-offline-docs: {choices: null, default: null, required: false, takes: 0}
    --enable-per-request-metrics: {choices: null, default: null, required: false, takes: 0}
    --enable-prompt-tokens-details: {choices: null, default: null, required: false, takes: 0}
    --enable-request-id-headers: {choices: null, default: null, required: false, takes: 0}
    --enable-scale-out: {choices: null, default: null, required: false, takes: 0}
    --enable-server-load-tracking: {choices: null, default: null, required: false, takes: 0}
    --enable-ssl-refresh: {choices: null, default: null, required: false, takes: 0}
    --enable-tokenizer-info-endpoint: {choices: null, default: null, required: false, takes: 0}
    --enable-uvicorn-access-log: {choices: null, default: null, required: false, takes: 0}
    --encoding-cache-mb: {choices: null, default: 384, required: false, takes: null}
    --engine: {choices: [auto, vllm, transformers], default: auto, required: false, takes: null}
    --exclude-tools-when-tool-choice-none: {choices: null, default: null, required: false, takes: 0}
    --fingerprint-mode: {choices: null, default: null, required: false, takes: null}
    --fingerprint-value: {choices: null, default: null, required: false, takes: null}
    --format: {choices: null, default: null, required: false, takes: null}
    --grpc: {choices: null, default: null, required: false, takes: 0}
    --grpc-port: {choices: null, default: null, required: false, takes: null}
    --h11-max-header-count: {choices: null, default: 256, required: false, takes: null}
    --h11-max-incomplete-event-size: {choices: null, default: 65536, required: false, takes: null}
    --headless: {choices: null, default: null, required: false, takes: 0}
    --headless-client-handshake-address: {choices: null, default: null, required: false, takes: null}
    --help: {choices: null, default: ==SUPPRESS==, required: false, takes: 0}
    --host: {choices: null, default: 127.0.0.1, required: false, takes: null}
    --log-error-stack: {choices: null, default: null, required: false, takes: 0}
    --log-format: {choices: [plain, json], default: plain, required: false, takes: null}
    --log-level: {choices: [CRITICAL, ERROR, WARNING, INFO, DEBUG, NOTSET], default: null, required: false, takes: null}
    --lora-modules: {choices: null, default: null, required: false, takes: +}
    --max-body-mb: {choices: null, default: 32, required: false, takes: null}
    --max-choices: {choices: null, default: 128, required: false, takes: null}
    --max-header-bytes: {choices: null, default: 65536, required: false, takes: null}
    --max-headers: {choices: null, default: 256, required: false, takes: null}
    --max-json-values: {choices: null, default: 2000000, required: false, takes: null}
    --max-log-len: {choices: null, default: null, required: false, takes: null}
    --max-messages: {choices: null, default: 20000, required: false, takes: null}
    --max-nesting: {choices: null, default: 200, required: false, takes: null}
    --max-open-body-mb: {choices: null, default: 1024, required: false, takes: null}
    --max-open-requests: {choices: null, default: 4096, required: false, takes: null}
    --max-stop-length: {choices: null, default: 1024, required: false, takes: null}
    --max-stops: {choices: null, default: 128, required: false, takes: null}
    --max-tokenize-tokens: {choices: null, default: null, required: false, takes: null}
    --max-tools: {choices: null, default: 2048, required: false, takes: null}
    --middleware: {choices: null, default: [], required: false, takes: +}
    --mm-tensor-refs-config: {choices: null, default: null, required: false, takes: null}
    --model: {choices: null, default: null, required: false, takes: null}
    --no-allow-credentials: {choices: null, default: null, required: false, takes: 0}
    --no-cohere-is-reasoning-model: {choices: null, default: null, required: false, takes: 0}
    --no-data-parallel-multi-port-external-lb: {choices: null, default: null, required: false, takes: 0}
    --no-disable-fastapi-docs: {choices: null, default: null, required: false, takes: 0}
    --no-disable-uvicorn-access-log: {choices: null, default: null, required: false, takes: 0}
    --no-enable-auto-tool-choice: {choices: null, default: null, required: false, takes: 0}
    --no-enable-flash-late-interaction: {choices: null, default: null, required: false, takes: 0}
    --no-enable-force-include-usage: {choices: null, default: null, required: false, takes: 0}
    --no-enable-log-deltas: {choices: null, default: null, required: false, takes: 0}
    --no-enable-log-outputs: {choices: null, default: null, required: false, takes: 0}
    --no-enable-log-requests: {choices: null, default: null, required: false, takes: 0}
    --no-enable-offline-docs: {choices: null, default: null, required: false, takes: 0}
    --no-enable-per-request-metrics: {choices: null, default: null, required: false, takes: 0}
    --no-enable-prompt-tokens-details: {choices: null, default: null, required: false, takes: 0}
    --no-enable-request-id-headers: {choices: null, default: null, required: false, takes: 0}
    --no-enable-scale-out: {choices: null, default: null, required: false, takes: 0}
    --no-enable-server-load-tracking: {choices: null, default: null, required: false, takes: 0}
    --no-enable-ssl-refresh: {choices: null, default: null, required: false, takes: 0}
    --no-enable-tokenizer-info-endpoint: {choices: null, default: null, required: false, takes: 0}
    --no-exclude-tools-when-tool-choice-none: {choices: null, default: null, required: false, takes: 0}
    --no-grpc: {choices: null, default: null, required: false, takes: 0}
    --no-headless: {choices: null, default: null, required: false, takes: 0}
    --no-log-error-stack: {choices: null, default: null, required: false, takes: 0}
    --no-return-tokens-as-token-ids: {choices: null, default: null, required: false, takes: 0}
    --no-tokens-only: {choices: null, default: null, required: false, takes: 0}
    --no-trust-request-chat-template: {choices: null, default: null, required: false, takes: 0}
    --no-trust-request-mm-kwargs: {choices: null, default: null, required: false, takes: 0}
    --port: {choices: null, default: 8000, required: false, takes: null}
    --reasoning-effort-map: {choices: null, default: null, required: false, takes: null}
    --reasoning-parser: {choices: null, default: null, required: false, takes: null}
    --reasoning-parser-plugin: {choices: null, default: null, required: false, takes: null}
    --response-role: {choices: null, default: null, required: false, takes: null}
    --return-tokens-as-token-ids: {choices: null, default: null, required: false, takes: 0}
    --root-path: {choices: null, default: null, required: false, takes: null}
    --served-model-name: {choices: null, default: [], required: false, takes: +}
    --shutdown-timeout: {choices: null, default: 30, required: false, takes: null}
    --sse-keep-alive-interval: {choices: null, default: 5.0, required: false, takes: null}
    --ssl-ca-certs: {choices: null, default: null, required: false, takes: null}
    --ssl-cert-reqs: {choices: [0, 1, 2], default: 0, required: false, takes: null}
    --ssl-certfile: {choices: null, default: null, required: false, takes: null}
    --ssl-ciphers: {choices: null, default: null, required: false, takes: null}
    --ssl-keyfile: {choices: null, default: null, required: false, takes: null}
    --tokens-only: {choices: null, default: null, required: false, takes: 0}
    --tool-call-parser: {choices: null, default: null, required: false, takes: null}
    --tool-parser-plugin: {choices: null, default: null, required: false, takes: null}
    --tool-server: {choices: null, default: null, required: false, takes: null}
    --tool-strict-level: {choices: [auto, function, parameter], default: parameter, required: false, takes: null}
    --trust-request-chat-template: {choices: null, default: null, required: false, takes: 0}
    --trust-request-mm-kwargs: {choices: null, default: null, required: false, takes: 0}
    --turn-cache-mb: {choices: null, default: 64, required: false, takes: null}
    --uds: {choices: null, default: null, required: false, takes: null}
    --uvicorn-log-level: {choices: [critical, error, warning, info, debug, trace], default: warning, required: false, takes: null}
    -asc: {choices: null, default: null, required: false, takes: null}
    -h: {choices: null, default: ==SUPPRESS==, required: false, takes: 0}
  toolwire tools:
    --help: {choices: null, default: ==SUPPRESS==, required: false, takes: 0}
    -h: {choices: null, default: ==SUPPRESS==, required: false, takes: 0}
    action: {choices: [list, demo], default: null, required: true, takes: A...}
  toolwire tools demo:
    --allow-exec: {choices: null, default: false, required: false, takes: 0}
    --allow-private: {choices: null, default: false, required: false, takes: 0}
    --api-key: {choices: null, default: null, required: false, takes: null}
    --base-url: {choices: null, default: null, required: false, takes: null}
    --conversation: {choices: null, default: null, required: false, takes: null}
    --debug: {choices: null, default: false, required: false, takes: 0}
    --help: {choices: null, default: ==SUPPRESS==, required: false, takes: 0}
    --max-steps: {choices: null, default: 5, required: false, takes: null}
    --max-tokens: {choices: null, default: null, required: false, takes: null}
    --mcp: {choices: null, default: null, required: false, takes: null}
    --memory: {choices: null, default: null, required: false, takes: '?'}
    --model: {choices: null, default: null, required: false, takes: null}
    --no-thinking: {choices: null, default: false, required: false, takes: 0}
    --output-format: {choices: [text, json], default: text, required: false, takes: null}
    --prompt: {choices: null, default: 'Get a random number from 1 to 100. Once you have it, multiply it by 7 with the calculator.', required: false, takes: null}
    --provider: {choices: [toolwire, vllm, ollama, llamacpp, lmstudio, openai, openrouter], default: null, required: false, takes: null}
    --root: {choices: null, default: ., required: false, takes: null}
    --system: {choices: null, default: null, required: false, takes: null}
    --temperature: {choices: null, default: null, required: false, takes: null}
    --tool-format: {choices: [native, prompt, json, lfm2, llama], default: native, required: false, takes: null}
    --tools: {choices: null, default: null, required: false, takes: null}
    --tools-file: {choices: null, default: [], required: false, takes: null}
    --yes: {choices: null, default: false, required: false, takes: 0}
    -h: {choices: null, default: ==SUPPRESS==, required: false, takes: 0}
    -y: {choices: null, default: false, required: false, takes: 0}
  toolwire tools list:
    --allow-exec: {choices: null, default: false, required: false, takes: 0}
    --allow-private: {choices: null, default: false, required: false, takes: 0}
    --help: {choices: null, default: ==SUPPRESS==, required: false, takes: 0}
    --mcp: {choices: null, default: null, required: false, takes: null}
    --root: {choices: null, default: ., required: false, takes: null}
    --tools: {choices: null, default: null, required: false, takes: null}
    --tools-file: {choices: null, default: [], required: false, takes: null}
    --yes: {choices: null, default: false, required: false, takes: 0}
    -h: {choices: null, default: ==SUPPRESS==, required: false, takes: 0}
    -y: {choices: null, default: false, required: false, takes: 0}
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
    append: true
    auto_execute: true
    force_tool: null
    format: native
    keep_tools: true
    max_calls: null
    max_result_chars: 16000
    max_steps: 5
    replace_instructions: false
    require_object: true
    sampling: {}
    system: null
    thinking: null
    tool_choice: auto
    validate: true
  create_app:
    allow_credentials: false
    allowed_headers:
    - '*'
    allowed_methods:
    - '*'
    allowed_origins: []
    api_keys: []
    chat_template: null
    chat_template_kwargs: {}
    disable_fastapi_docs: false
    enable_force_include_usage: false
    enable_log_requests: false
    encoding_cache_mb: 384
    engine: auto
    engine_flags: []
    format: null
    max_body_mb: 32
    max_choices: 128
    max_json_values: 2000000
    max_log_len: null
    max_messages: 20000
    max_nesting: 200
    max_open_body_mb: 1024
    max_open_requests: 4096
    max_stop_length: 1024
    max_stops: 128
    max_tools: 2048
    parser: null
    reasoning_parser: null
    root_path: ''
    served_model_names: []
    sse_keep_alive_interval: 5.0
    tool_strict_level: parameter
    turn_cache_mb: 64
    vllm_flags: []
python:
  toolwire.agent.Agent: (tools=[], *, base_url=None, model=None, api_key=None, timeout=3600, history=None, memory=None, conversation_id=None, **options)
  toolwire.agent.Agent.aresume: async (self, paused, approved=None)
  toolwire.agent.Agent.arun: async (self, prompt, **options)
  toolwire.agent.Agent.conversation_id: null
  toolwire.agent.Agent.history: null
  toolwire.agent.Agent.resume: (self, paused, approved=None)
  toolwire.agent.Agent.run: (self, prompt, **options)
  toolwire.agent.Agent.stream: (self, prompt, *, tools=None, history=None, **options)
  toolwire.agent.Agent.tools: null
  toolwire.agent.AnthropicTools: (registry, tools=None, *, strict=False)
  toolwire.agent.AnthropicTools.ahandle: async (self, call)
  toolwire.agent.AnthropicTools.arespond: async (self, message)
  toolwire.agent.AnthropicTools.definitions: null
  toolwire.agent.AnthropicTools.handle: (self, call)
  toolwire.agent.AnthropicTools.respond: (self, message)
  toolwire.agent.Arguments: (text)
  toolwire.agent.Arguments.text: null
  toolwire.agent.CallStart: (name, model_id=None)
  toolwire.agent.CallStart.model_id: null
  toolwire.agent.CallStart.name: null
  toolwire.agent.LangChainTools: (registry, tools=None, *, strict=False)
  toolwire.agent.LangChainTools.ahandle: async (self, call)
  toolwire.agent.LangChainTools.arespond: async (self, message)
  toolwire.agent.LangChainTools.definitions: null
  toolwire.agent.LangChainTools.handle: (self, call)
  toolwire.agent.LangChainTools.respond: (self, message)
  toolwire.agent.OpenAITools: (registry, tools=None, *, strict=False)
  toolwire.agent.OpenAITools.ahandle: async (self, call)
  toolwire.agent.OpenAITools.arespond: async (self, message)
  toolwire.agent.OpenAITools.definitions: null
  toolwire.agent.OpenAITools.handle: (self, call)
  toolwire.agent.OpenAITools.respond: (self, message)
  toolwire.agent.Reasoning: (text)
  toolwire.agent.Reasoning.text: null
  toolwire.agent.Registry: (tools=[], *, approve=None)
  toolwire.agent.Registry.__contains__: (self, name)
  toolwire.agent.Registry.__iter__: (self)
  toolwire.agent.Registry.add: (self, tool)
  toolwire.agent.Registry.aexecute: async (self, call, *, validate=True, require_object=True, approved=False)
  toolwire.agent.Registry.approve: null
  toolwire.agent.Registry.clear: (self)
  toolwire.agent.Registry.definitions: (self, strict=False)
  toolwire.agent.Registry.execute: (self, call, **checks)
  toolwire.agent.Registry.get: (self, name, version=None)
  toolwire.agent.Registry.list: (self)
  toolwire.agent.Registry.register: (self, function, *, name=None, description=None, parameters=None, version=1, **settings)
  toolwire.agent.Registry.select: (self, names=None)
  toolwire.agent.Registry.unregister: (self, name, version=None)
  toolwire.agent.Run: (backend, tools, options, messages, conversation_id, keep)
  toolwire.agent.Run.__aiter__: (self)
  toolwire.agent.Run.__iter__: (self)
  toolwire.agent.Run.approve: (self, calls=None)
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
  toolwire.agent.Tool: (name, description, parameters, function, version='1', strict=False, timeout=60, needs_approval=False, aliases=[], signature=None)
  toolwire.agent.Tool.aliases: null
  toolwire.agent.Tool.bind: (self, arguments, validate, require_object)
  toolwire.agent.Tool.definition: (self, strict=False)
  toolwire.agent.Tool.description: null
  toolwire.agent.Tool.function: null
  toolwire.agent.Tool.name: null
  toolwire.agent.Tool.needs_approval: null
  toolwire.agent.Tool.parameters: null
  toolwire.agent.Tool.signature: null
  toolwire.agent.Tool.strict: null
  toolwire.agent.Tool.timeout: null
  toolwire.agent.Tool.version: null
  toolwire.agent.ToolCall: (name, arguments='...', id='...', raw='', created_at='...')
  toolwire.agent.ToolCall.arguments: null
  toolwire.agent.ToolCall.created_at: null
  toolwire.agent.ToolCall.id: null
  toolwire.agent.ToolCall.name: null
  toolwire.agent.ToolCall.raw: null
  toolwire.agent.ToolError: (code, message)
  toolwire.agent.ToolError.code: null
  toolwire.agent.ToolError.message: null
  toolwire.agent.ToolError.to_dict: (self)
  toolwire.agent.ToolResult: (tool_call_id, name, result=None, error=None, started_at='...', ended_at='...')
  toolwire.agent.ToolResult.content: null
  toolwire.agent.ToolResult.cut: (self, limit)
  toolwire.agent.ToolResult.ended_at: null
  toolwire.agent.ToolResult.error: null
  toolwire.agent.ToolResult.name: null
  toolwire.agent.ToolResult.result: null
  toolwire.agent.ToolResult.started_at: null
  toolwire.agent.ToolResult.success: null
  toolwire.agent.ToolResult.tool_call_id: null
  toolwire.agent.builtin_tools: (root='.', *, approve=None, ask=None, allow_exec=False, allow_private=False)
  toolwire.agent.connect_mcp: (registry, config)
  toolwire.parsers.Arguments: (text)
  toolwire.parsers.Arguments.text: null
  toolwire.parsers.Call: (name, arguments, id=None, raw='')
  toolwire.parsers.Call.arguments: null
  toolwire.parsers.Call.id: null
  toolwire.parsers.Call.name: null
  toolwire.parsers.Call.raw: null
  toolwire.parsers.CallEnd: (status, raw, model_id=None)
  toolwire.parsers.CallEnd.model_id: null
  toolwire.parsers.CallEnd.raw: null
  toolwire.parsers.CallEnd.status: null
  toolwire.parsers.CallStart: (name, model_id=None)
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
  toolwire.parsers.OutputParser.finish: (self, cut=False)
  toolwire.parsers.Parser: (format, tools=None, in_reasoning=False, *, calls=True, calls_after_text=True)
  toolwire.parsers.Parser.feed: (self, text)
  toolwire.parsers.Parser.finish: (self, cut=False)
  toolwire.parsers.Parser.open_blocks: null
  toolwire.parsers.Reasoning: (text)
  toolwire.parsers.Reasoning.text: null
  toolwire.parsers.Reply: (content=None, reasoning=None, calls='...')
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
  toolwire.parsers.parse: (text, format, tools=None, in_reasoning=False, cut=False)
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
