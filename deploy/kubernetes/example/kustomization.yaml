# Copy this directory for each box, and put its .env beside this file.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base, ingress.yaml]

namespace: agents
# Both must differ from those of every other box in the namespace.
namePrefix: demo-
labels:
  - pairs: {app.kubernetes.io/instance: demo}
    includeSelectors: true

images:
  - {name: clide, newName: registry.example.com/clide, newTag: "1"}

secretGenerator:
  - name: clide
    files: [.env]
    # With a hash in the name, each edit would replace the pod and end its agents.
    options: {disableNameSuffixHash: true}

patches:
  - path: behind-ingress.yaml
