groups:
  - name: toolwire
    rules:
      - alert: ToolwireDown
        expr: up{job="toolwire"} == 0 or absent(up{job="toolwire"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The server does not answer scrapes.

      - alert: ToolwireRestarting
        expr: changes(process_start_time_seconds{job="toolwire"}[1h]) >= 3
        labels: {severity: critical}
        annotations:
          summary: The server started three times within an hour. Its log says why the engine stopped.

      # These series appear once a model is loaded.
      - alert: ToolwireNotLoaded
        expr: |
          up{job="toolwire"} == 1
          unless on (instance) (toolwire_engine_up{job="toolwire"} or vllm:num_requests_running{job="toolwire"})
        for: 30m
        labels: {severity: critical}
        annotations:
          summary: vLLM has not come up. The model is still loading, or no GPU was found.

      - alert: ToolwireModelDown
        expr: max by (instance, model) (toolwire_model_state{job="toolwire", state!~"ready|loading"}) == 1
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: The model {{ $labels.model }} does not serve. The log says why.

      - alert: ToolwireModelRestarting
        expr: increase(toolwire_model_restarts_total{job="toolwire"}[1h]) >= 3
        labels: {severity: warning}
        annotations:
          summary: The engine of {{ $labels.model }} died three times within an hour.

      - alert: ToolwireEngineDown
        expr: toolwire_engine_up{job="toolwire"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The replica or server {{ $labels.url }}{{ $labels.engine }} takes no turns.

      - alert: ToolwireTurnsLost
        expr: increase(toolwire_failovers_total{job="toolwire", outcome="lost"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A turn lost its engine and could not go on. None was left, or the request ends each engine that it reaches.

      - alert: ToolwireStalled
        expr: |
          vllm:num_requests_running{job="toolwire"} > 0
          and rate(vllm:generation_tokens_total{job="toolwire"}[2m]) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A replica holds requests and generates nothing.

      - alert: ToolwireErrors
        expr: |
          sum by (instance) (rate(toolwire_requests_total{job="toolwire", outcome="server_error"}[5m]))
          / sum by (instance) (rate(toolwire_requests_total{job="toolwire"}[5m])) > 0.02
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Over 2% of requests fail on the server's side.

      - alert: ToolwireRefusing
        expr: sum by (instance) (rate(toolwire_requests_total{job="toolwire", outcome="overloaded"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The server keeps turning requests away. Add replicas.

      - alert: ToolwireSlowFirstOutput
        expr: |
          histogram_quantile(0.95,
            sum by (instance, le) (rate(toolwire_first_output_seconds_bucket{job="toolwire"}[5m]))) > 10
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: One request in twenty waits over 10 s for its first output.

      - alert: ToolwirePreempting
        expr: rate(vllm:num_preemptions_total{job="toolwire"}[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The KV cache is full, so requests are computed twice. Lower --max-num-seqs or add GPUs.

      - alert: ToolwireBadToolCalls
        expr: |
          sum by (instance) (rate(toolwire_tool_calls_total{job="toolwire", outcome!="valid"}[15m]))
          / sum by (instance) (rate(toolwire_tool_calls_total{job="toolwire"}[15m])) > 0.05
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of tool calls are invalid or cut short. Check the clients' token limits and --tool-strict-level.
