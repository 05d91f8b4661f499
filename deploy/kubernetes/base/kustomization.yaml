# One box. An overlay adds its name, its image, its Secret and an ingress; see docs/kubernetes.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [box.yaml, service.yaml, network-policy.yaml]
labels:
  - pairs: {app.kubernetes.io/name: clide}
    includeSelectors: true
