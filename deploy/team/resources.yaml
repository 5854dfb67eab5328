apiVersion: v1
kind: Namespace
metadata:
  name: toolwire
---
# Prometheus needs the pod also while its models load or are down.
apiVersion: v1
kind: Service
metadata:
  name: toolwire-metrics
spec:
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: toolwire}
  ports:
    - {name: http, port: 8000, targetPort: http}
