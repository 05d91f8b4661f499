apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: clide
  annotations:
    # HTTPS alone, since a login carries the password. Traefik passes WebSockets as it is.
    traefik.ingress.kubernetes.io/router.entrypoints: websecure
spec:
  ingressClassName: traefik
  tls:
    - {hosts: [demo.example.com], secretName: demo-tls}
  rules:
    - host: demo.example.com
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: clide, port: {name: portal}}
