# A second filter, outside the pod. It denies all ingress until an overlay names the controller.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: clide
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: clide}
  policyTypes: [Ingress, Egress]
  ingress: []
  egress:
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kube-system}
          podSelector:
            # Kustomize would add the box's own labels to a matchLabels here.
            matchExpressions: [{key: k8s-app, operator: In, values: [kube-dns]}]
      ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
        - ipBlock: {cidr: "2000::/3"}
      ports: [{port: 80, protocol: TCP}, {port: 443, protocol: TCP}]
