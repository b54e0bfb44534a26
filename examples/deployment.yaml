# Replaces its pods without ever having fewer than four available:
#   kubectl set image deployment/nginx nginx=nginx:1.16.1
#   kubectl rollout status deployment/nginx
#   kubectl rollout undo deployment/nginx
apiVersion: apps/v1
kind: Deployment
metadata:
  name: nginx
spec:
  replicas: 4
  strategy:
    rollingUpdate:
      maxSurge: 50%
      maxUnavailable: 0
  selector:
    matchLabels:
      app: nginx
  template:
    metadata:
      labels:
        app: nginx
    spec:
      containers:
        - name: nginx
          image: nginx:1.14.2
