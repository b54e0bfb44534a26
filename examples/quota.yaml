# Room for four containers of the default size. Scale a Deployment beyond that, and describe it.
apiVersion: v1
kind: LimitRange
metadata:
  name: sizes
spec:
  limits:
    - type: Container
      defaultRequest: {memory: 64Mi}
      default: {memory: 128Mi}
      max: {memory: 256Mi}
---
apiVersion: v1
kind: ResourceQuota
metadata:
  name: team
spec:
  hard:
    requests.memory: 256Mi
    count/deployments.apps: 2
