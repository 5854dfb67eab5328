# A StatefulSet gives each pod its own model cache, and needs no spare GPU for an update.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: toolwire
  labels: {app.kubernetes.io/name: toolwire}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: toolwire}
  serviceName: toolwire-pods
  podManagementPolicy: Parallel
  template:
    metadata:
      labels: {app.kubernetes.io/name: toolwire}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8000"
    spec:
      # The pause before SIGTERM, then --shutdown-timeout, then time for the engine to stop.
      terminationGracePeriodSeconds: 60
      automountServiceAccountToken: false
      # A Service named "vllm" would set VLLM_PORT, which vLLM reads.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 2000
        runAsGroup: 0
        fsGroup: 0
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: toolwire}
      containers:
        - name: toolwire
          image: toolwire
          args:
            - HuggingFaceTB/SmolLM3-3B
            - --engine=vllm # Fail without a GPU, rather than serve from the CPU.
            - --store=redis://:$(STORE_PASSWORD)@toolwire-store:6379/0
            - --shutdown-timeout=30
            - --log-format=json
          env:
            - name: TOOLWIRE_API_KEY
              valueFrom:
                secretKeyRef: {name: toolwire, key: api-key}
            - name: STORE_PASSWORD
              valueFrom:
                secretKeyRef: {name: toolwire, key: store-password}
            - name: HF_TOKEN
              valueFrom:
                secretKeyRef: {name: toolwire, key: hf-token, optional: true}
          ports:
            - {name: http, containerPort: 8000}
          resources:
            requests: {cpu: "4", memory: 24Gi}
            limits: {nvidia.com/gpu: 1}
          # Liveness holds while the weights load, so this waits only for imports and the tokenizer.
          startupProbe:
            httpGet: {path: /health/live, port: http}
            periodSeconds: 5
            timeoutSeconds: 4
            failureThreshold: 120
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
          volumeMounts:
            - {name: models, mountPath: /home/vllm/.cache}
            - {name: shared-memory, mountPath: /dev/shm}
      volumes:
        - name: shared-memory
          emptyDir: {medium: Memory, sizeLimit: 16Gi}
  volumeClaimTemplates:
    - metadata:
        name: models
        labels: {app.kubernetes.io/name: toolwire}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 100Gi}
