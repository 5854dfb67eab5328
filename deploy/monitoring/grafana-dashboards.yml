apiVersion: 1
providers:
  - name: toolwire
    type: file
    options:
      path: /etc/grafana/dashboards
