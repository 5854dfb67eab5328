# The same in Kubernetes, as one pod with all the models. Run make-secrets.sh first.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: toolwire
resources:
  - ../kubernetes
  - ../monitoring
  - resources.yaml
patches:
  - path: server.yaml
configMapGenerator:
  - {name: toolwire, files: [serve.yaml]}
  - {name: prometheus, behavior: merge, files: [prometheus.yml]}
secretGenerator:
  - name: toolwire
    files:
      - secrets/keys/keys.yaml
      - secrets/store-password
      - secrets/prometheus-key
      - secrets/grafana-password
    # A new name would restart the pod, which reads new keys by itself.
    options: {disableNameSuffixHash: true}
