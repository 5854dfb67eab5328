# Stored responses for all pods, so that any pod can continue any conversation.
apiVersion: v1
kind: Service
metadata:
  name: toolwire-store
spec:
  clusterIP: None
  ports:
    - {name: redis, port: 6379, targetPort: redis}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: toolwire-store
spec:
  replicas: 1
  serviceName: toolwire-store
  template:
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        fsGroup: 999
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: redis
          image: redis:8.2
          command: [redis-server]
          # When it is full, it refuses new responses and loses none.
          args: [--requirepass, $(STORE_PASSWORD), --appendonly, "yes", --maxmemory, 3gb]
          workingDir: /data
          env:
            - name: STORE_PASSWORD
              valueFrom:
                secretKeyRef: {name: toolwire, key: store-password}
          ports:
            - {name: redis, containerPort: 6379}
          resources:
            requests: {cpu: 250m, memory: 4Gi}
          readinessProbe:
            tcpSocket: {port: redis}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
