# CoreDNS and Traefik, with the labels that their own charts give them. The programs are mounted, so
# any image with a C library serves.
apiVersion: v1
kind: ServiceAccount
metadata: {name: add-ons, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: add-ons}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: add-ons, namespace: kube-system}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: coredns, namespace: kube-system}
data:
  Corefile: |
    .:53 {
        log
        ready
        kubernetes cluster.local
        forward . /etc/resolv.conf
    }
---
apiVersion: v1
kind: Pod
metadata: {name: coredns, namespace: kube-system, labels: {k8s-app: kube-dns}}
spec:
  serviceAccountName: add-ons
  dnsPolicy: Default
  containers:
    - name: coredns
      image: registry.example.com/clide:1
      command: [/tools/coredns, -conf, /etc/coredns/Corefile]
      readinessProbe: {httpGet: {port: 8181, path: /ready}, periodSeconds: 2}
      volumeMounts: [{name: tools, mountPath: /tools}, {name: config, mountPath: /etc/coredns}]
  volumes:
    - {name: tools, hostPath: {path: /tools/bin}}
    - {name: config, configMap: {name: coredns}}
---
apiVersion: v1
kind: Service
metadata: {name: kube-dns, namespace: kube-system}
spec:
  clusterIP: 198.51.100.138
  selector: {k8s-app: kube-dns}
  ports: [{name: udp, port: 53, protocol: UDP}, {name: tcp, port: 53, protocol: TCP}]
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: traefik}
spec: {controller: traefik.io/ingress-controller}
---
apiVersion: v1
kind: Pod
metadata: {name: traefik, namespace: kube-system, labels: {app.kubernetes.io/name: traefik}}
spec:
  serviceAccountName: add-ons
  containers:
    - name: traefik
      image: registry.example.com/clide:1
      command:
        - /tools/traefik
        - --global.checkNewVersion=false
        - --providers.kubernetesIngress
        - --entryPoints.web.address=:80
        - --entryPoints.websecure.address=:443
        - --entryPoints.websecure.http.tls
      ports: [{containerPort: 80, hostPort: 80}, {containerPort: 443, hostPort: 443}]
      readinessProbe: {tcpSocket: {port: 443}, periodSeconds: 2}
      volumeMounts: [{name: tools, mountPath: /tools}]
  volumes:
    - {name: tools, hostPath: {path: /tools/bin}}
