apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: toolwire
spec:
  replicas: 1 # A name's limits hold for each pod.
  template:
    spec:
      containers:
        - name: toolwire
          args:
            - --config=/etc/toolwire/serve.yaml
            - --store=redis://:$(STORE_PASSWORD)@toolwire-store:6379/0
          env:
            - {name: TOOLWIRE_API_KEY, $patch: delete}
          resources:
            requests: {cpu: "12", memory: 64Gi}
            limits: {nvidia.com/gpu: 3}
          volumeMounts:
            - {name: config, mountPath: /etc/toolwire}
            - {name: keys, mountPath: /run/secrets/toolwire} # With a subPath, it would never change.
      volumes:
        - name: config
          configMap: {name: toolwire}
        - name: keys
          secret:
            secretName: toolwire
            items: [{key: keys.yaml, path: keys.yaml}]
