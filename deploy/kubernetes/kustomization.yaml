apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../store
  - server.yaml
  - service.yaml
  - disruption-budget.yaml
images:
  - name: toolwire
    newName: registry.example.com/toolwire # Where you pushed the image.
    newTag: 0.1.0
