apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../store
  - server.yaml
  - service.yaml
images:
  - name: toolwire-remote
    newName: registry.example.com/toolwire-remote # Where you pushed the image.
    newTag: 0.1.0
