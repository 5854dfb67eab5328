apiVersion: apps/v1
kind: Deployment
metadata:
  name: toolwire-remote
  labels: {app.kubernetes.io/name: toolwire-remote}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: toolwire-remote}
  template:
    metadata:
      labels: {app.kubernetes.io/name: toolwire-remote}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8000"
    spec:
      # The pause before SIGTERM, then --shutdown-timeout, and some time to spare.
      terminationGracePeriodSeconds: 60
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 2000
        runAsGroup: 0
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: toolwire
          image: toolwire-remote
          args:
            - HuggingFaceTB/SmolLM3-3B
            # One for each pod, so that a conversation stays with its cache.
            - --engine-url=http://vllm-0.vllm:8000
            - --engine-url=http://vllm-1.vllm:8000
            - --store=redis://:$(STORE_PASSWORD)@toolwire-store:6379/0
            - --shutdown-timeout=30
            - --log-format=json
          env:
            - name: TOOLWIRE_API_KEY
              valueFrom:
                secretKeyRef: {name: toolwire, key: api-key}
            - name: TOOLWIRE_ENGINE_API_KEY
              valueFrom:
                secretKeyRef: {name: toolwire, key: engine-api-key, optional: true}
            - name: STORE_PASSWORD
              valueFrom:
                secretKeyRef: {name: toolwire, key: store-password}
            - name: HF_TOKEN
              valueFrom:
                secretKeyRef: {name: toolwire, key: hf-token, optional: true}
          ports:
            - {name: http, containerPort: 8000}
          resources:
            requests: {cpu: "1", memory: 2Gi}
          startupProbe:
            httpGet: {path: /health/live, port: http}
            periodSeconds: 5
            timeoutSeconds: 4
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /health/live, port: http}
            periodSeconds: 15
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 5
            timeoutSeconds: 4
          lifecycle:
            # Requests still arrive until every node has dropped the pod from the Service.
            preStop:
              sleep: {seconds: 10}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
