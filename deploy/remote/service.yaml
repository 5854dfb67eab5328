apiVersion: v1
kind: Service
metadata:
  name: toolwire-remote
  labels: {app.kubernetes.io/name: toolwire-remote}
spec:
  selector: {app.kubernetes.io/name: toolwire-remote}
  ports:
    - {name: http, port: 8000, targetPort: http}
