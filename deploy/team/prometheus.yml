global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: toolwire
    # With an admin's key, usage is shown by name.
    authorization: {credentials_file: /run/secrets/prometheus-key}
    static_configs:
      - targets: ["toolwire-metrics:8000"]
