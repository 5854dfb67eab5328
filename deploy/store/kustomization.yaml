apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
labels:
  - pairs:
      app.kubernetes.io/name: toolwire-store
    includeSelectors: true
resources:
  - redis.yaml
