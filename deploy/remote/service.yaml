apiVersion: v1
kind: Service
metadata:
  name: toolwire-remote
spec:
  # Pods share neither caches nor stored responses, so a client stays with one of them.
  sessionAffinity: ClientIP
  ports:
    - {name: http, port: 8000, targetPort: http}
