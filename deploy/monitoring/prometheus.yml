global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # The alerts and the dashboard select this job by its name.
  - job_name: toolwire
    static_configs:
      - targets: ["toolwire:8000"]
