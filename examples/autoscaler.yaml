# A Deployment that grows while a pod burns CPU, and shrinks five minutes after it stops:
#   kubectl get hpa burner --watch
#   pod=$(kubectl get pods -l app=burner -o name | head -n 1)
#   kubectl exec $pod -- touch /tmp/busy
#   kubectl exec $pod -- rm /tmp/busy
# On simulated nodes:
#   kubectl annotate pods -l app=burner --overwrite simulated.coracle.dev/cpu-usage=100m
apiVersion: apps/v1
kind: Deployment
metadata:
  name: burner
spec:
  # No `replicas`, or each `kubectl apply` would undo the autoscaler's work.
  selector:
    matchLabels:
      app: burner
  template:
    metadata:
      labels:
        app: burner
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: burner
          image: busybox:1.36
          command: [sh, -c, "while :; do [ -e /tmp/busy ] || sleep 2; done"]
          resources:
            requests:
              cpu: 50m
            limits:
              cpu: 100m
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: burner
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: burner
  minReplicas: 1
  maxReplicas: 3
  metrics:
    - type: Resource
      resource:
        name: cpu
        target:
          type: Utilization
          averageUtilization: 30
