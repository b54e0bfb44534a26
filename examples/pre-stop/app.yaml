# Two web servers that differ only in a preStop wait, and a client to call them from. `run` rolls each under load.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hasty
spec:
  replicas: 2
  selector:
    matchLabels: {app: hasty}
  template:
    metadata:
      labels: {app: hasty}
    spec:
      containers:
        - name: nginx
          image: nginx:1.14.2
          readinessProbe: {httpGet: {path: /, port: 80}, periodSeconds: 1}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: patient
spec:
  replicas: 2
  selector:
    matchLabels: {app: patient}
  template:
    metadata:
      labels: {app: patient}
    spec:
      containers:
        - name: nginx
          image: nginx:1.14.2
          readinessProbe: {httpGet: {path: /, port: 80}, periodSeconds: 1}
          # Goes on serving until every proxy has heard that the pod is leaving.
          lifecycle:
            preStop:
              sleep: {seconds: 8}
---
apiVersion: v1
kind: Service
metadata:
  name: hasty
spec:
  selector: {app: hasty}
  ports: [{port: 80}]
---
apiVersion: v1
kind: Service
metadata:
  name: patient
spec:
  selector: {app: patient}
  ports: [{port: 80}]
---
apiVersion: v1
kind: Pod
metadata:
  name: client
spec:
  terminationGracePeriodSeconds: 0
  containers:
    - name: shell
      image: busybox:1.36
      command: [sleep, 1d]
