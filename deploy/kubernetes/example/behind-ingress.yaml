apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: clide
spec:
  template:
    spec:
      containers:
        - name: web
          # No secret goes here: `kubectl exec` would inherit it.
          env:
            - {name: CLIDE_TRUSTED_HOSTS, value: demo.example.com}
            # The range of the controller's pods. The policy below keeps the other pods in it out.
            - {name: CLIDE_TRUSTED_PROXIES, value: 10.42.0.0/16}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: clide
spec:
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kube-system}
          podSelector:
            matchExpressions: [{key: app.kubernetes.io/name, operator: In, values: [traefik]}]
      ports: [{port: portal, protocol: TCP}]
