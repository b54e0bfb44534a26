# Keeps three pods. To hand them to a ReplicaSet:
#   kubectl delete rc web --cascade=orphan
#   kubectl apply -f examples/replica-set.yaml
apiVersion: v1
kind: ReplicationController
metadata:
  name: web
spec:
  replicas: 3
  selector:
    app: web
  template:
    metadata:
      labels:
        app: web
        tier: front
    spec:
      containers:
        - name: nginx
          image: nginx:1.14.2
