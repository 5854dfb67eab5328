apiVersion: v1
kind: Service
metadata:
  name: toolwire
  labels: {app.kubernetes.io/name: toolwire}
spec:
  selector: {app.kubernetes.io/name: toolwire}
  ports:
    - {name: http, port: 8000, targetPort: http}
---
# Gives each pod a name, such as toolwire-0.toolwire-pods, for a gateway that chooses among them.
apiVersion: v1
kind: Service
metadata:
  name: toolwire-pods
  labels: {app.kubernetes.io/name: toolwire}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: toolwire}
  ports:
    - {name: http, port: 8000, targetPort: http}
