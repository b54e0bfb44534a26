# Three pods behind one address. Watch a pod leave and its replacement join:
#
#   kubectl get endpointslices -l kubernetes.io/service-name=shop -o yaml --watch
#   kubectl delete pod -l app=shop
apiVersion: v1
kind: Service
metadata:
  name: shop
spec:
  type: LoadBalancer
  selector: {app: shop}
  ports:
    - {port: 8080, targetPort: http}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  replicas: 3
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
    spec:
      containers:
        - name: nginx
          image: nginx:1.14.2
          ports:
            - {name: http, containerPort: 80}
          readinessProbe:
            httpGet: {port: http}
            periodSeconds: 1
