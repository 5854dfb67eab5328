# For `promtool test rules`. Each instance has one fault, and must raise that alert alone.
rule_files: [../../deploy/monitoring/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="toolwire", instance="healthy"}', values: 1x60}
      - {series: 'process_start_time_seconds{job="toolwire", instance="healthy"}', values: 1x29 2x30}
      - {series: 'vllm:num_requests_running{job="toolwire", instance="healthy"}', values: 5x60}
      - {series: 'vllm:generation_tokens_total{job="toolwire", instance="healthy"}', values: 0+900x60}
      - {series: 'vllm:num_preemptions_total{job="toolwire", instance="healthy"}', values: 0x54 1x5}
      - {series: 'toolwire_requests_total{job="toolwire", instance="healthy", outcome="ok"}', values: 0+100x60}
      - {series: 'toolwire_requests_total{job="toolwire", instance="healthy", outcome="client_error"}', values: 0+50x60}
      - {series: 'toolwire_requests_total{job="toolwire", instance="healthy", outcome="server_error"}', values: 0+1x60}
      - {series: 'toolwire_requests_total{job="toolwire", instance="healthy", outcome="overloaded"}', values: 0x54 9x5}
      - {series: 'toolwire_tool_calls_total{job="toolwire", instance="healthy", outcome="valid"}', values: 0+100x60}
      - {series: 'toolwire_tool_calls_total{job="toolwire", instance="healthy", outcome="cut"}', values: 0+2x60}
      - {series: 'toolwire_first_output_seconds_bucket{job="toolwire", instance="healthy", le="10.0"}', values: 0+99x60}
      - {series: 'toolwire_first_output_seconds_bucket{job="toolwire", instance="healthy", le="30.0"}', values: 0+100x60}
      - {series: 'toolwire_first_output_seconds_bucket{job="toolwire", instance="healthy", le="+Inf"}', values: 0+100x60}
      - {series: 'toolwire_engine_up{job="toolwire", instance="healthy", url="a"}', values: 1x57 0x2}
      - {series: 'toolwire_failovers_total{job="toolwire", instance="healthy", outcome="moved"}', values: 0+1x60}
      - {series: 'toolwire_model_state{job="toolwire", instance="healthy", model="a", state="loading"}', values: 1x60}
      - {series: 'toolwire_model_state{job="toolwire", instance="healthy", model="b", state="restarting"}', values: 0x55 1x4}
      - {series: 'toolwire_model_restarts_total{job="toolwire", instance="healthy", model="b"}', values: 0x55 1x4}

      - {series: 'up{job="toolwire", instance="remote"}', values: 1x60}
      - {series: 'toolwire_engine_up{job="toolwire", instance="remote", url="a"}', values: 1x60}

      - {series: 'up{job="toolwire", instance="idle"}', values: 1x60}
      - {series: 'vllm:num_requests_running{job="toolwire", instance="idle"}', values: 0x60}
      - {series: 'vllm:generation_tokens_total{job="toolwire", instance="idle"}', values: 7x60}
      - {series: 'toolwire_requests_total{job="toolwire", instance="idle", outcome="server_error"}', values: 3x60}
      - {series: 'toolwire_tool_calls_total{job="toolwire", instance="idle", outcome="invalid"}', values: 3x60}

      - {series: 'up{job="toolwire", instance="starting"}', values: 0x44 1x15}
      - {series: 'up{job="toolwire", instance="down"}', values: 0x60}
      - {series: 'up{job="toolwire", instance="unloaded"}', values: 1x60}
      - {series: 'process_start_time_seconds{job="toolwire", instance="restarting"}', values: 1x20 2x10 3x10 4x17}
      - {series: 'toolwire_engine_up{job="toolwire", instance="halved", url="a"}', values: 0x60}
      - {series: 'toolwire_failovers_total{job="toolwire", instance="losing", outcome="lost"}', values: 0x54 1x5}
      - {series: 'toolwire_model_state{job="toolwire", instance="broken", model="a", state="failed"}', values: 1x60}
      - {series: 'toolwire_model_restarts_total{job="toolwire", instance="shaky", model="a"}', values: 0x20 1x10 2x10 3x17}
      - {series: 'vllm:num_requests_running{job="toolwire", instance="stalled"}', values: 5x60}
      - {series: 'vllm:generation_tokens_total{job="toolwire", instance="stalled"}', values: 7x60}
      - {series: 'toolwire_requests_total{job="toolwire", instance="failing", outcome="ok"}', values: 0+100x60}
      - {series: 'toolwire_requests_total{job="toolwire", instance="failing", outcome="server_error"}', values: 0+3x60}
      - {series: 'toolwire_requests_total{job="toolwire", instance="full", outcome="overloaded"}', values: 0+1x60}
      - {series: 'toolwire_first_output_seconds_bucket{job="toolwire", instance="slow", le="10.0"}', values: 0+90x60}
      - {series: 'toolwire_first_output_seconds_bucket{job="toolwire", instance="slow", le="30.0"}', values: 0+100x60}
      - {series: 'toolwire_first_output_seconds_bucket{job="toolwire", instance="slow", le="+Inf"}', values: 0+100x60}
      - {series: 'vllm:num_preemptions_total{job="toolwire", instance="cramped"}', values: 0+1x60}
      - {series: 'toolwire_tool_calls_total{job="toolwire", instance="sloppy", outcome="valid"}', values: 0+100x60}
      - {series: 'toolwire_tool_calls_total{job="toolwire", instance="sloppy", outcome="invalid"}', values: 0+10x60}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 1h
        exp_samples:
          - {labels: '{alertname="ToolwireDown", instance="down"}', value: 1}
          - {labels: '{alertname="ToolwireRestarting", instance="restarting"}', value: 1}
          - {labels: '{alertname="ToolwireNotLoaded", instance="unloaded"}', value: 1}
          - {labels: '{alertname="ToolwireModelDown", instance="broken"}', value: 1}
          - {labels: '{alertname="ToolwireModelRestarting", instance="shaky"}', value: 1}
          - {labels: '{alertname="ToolwireEngineDown", instance="halved"}', value: 1}
          - {labels: '{alertname="ToolwireTurnsLost", instance="losing"}', value: 1}
          - {labels: '{alertname="ToolwireStalled", instance="stalled"}', value: 1}
          - {labels: '{alertname="ToolwireErrors", instance="failing"}', value: 1}
          - {labels: '{alertname="ToolwireRefusing", instance="full"}', value: 1}
          - {labels: '{alertname="ToolwireSlowFirstOutput", instance="slow"}', value: 1}
          - {labels: '{alertname="ToolwirePreempting", instance="cramped"}', value: 1}
          - {labels: '{alertname="ToolwireBadToolCalls", instance="sloppy"}', value: 1}

  - name: no target is left
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="ToolwireDown"}', value: 1}
