apiVersion: v1
kind: Service
metadata:
  name: clide
spec:
  ports:
    - {name: portal, port: 7681, targetPort: portal}
