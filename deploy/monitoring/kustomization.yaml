# Prometheus and Grafana for a namespace that has none, as ../team uses them.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - kubernetes.yaml
configMapGenerator:
  - {name: prometheus, files: [prometheus.yml, alerts.yml]}
  - {name: grafana, files: [grafana-datasource.yml, grafana-dashboards.yml, dashboard.json]}
