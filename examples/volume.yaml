# Each pod adds a line to a file that outlives it:
#   kubectl delete pod -l app=diary && kubectl logs deployment/diary
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: diary
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 1Gi
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: diary
spec:
  selector:
    matchLabels:
      app: diary
  template:
    metadata:
      labels:
        app: diary
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: diary
          image: busybox:1.36
          command: [sh, -c, "hostname >> /data/starts; cat /data/starts; exec sleep 1d"]
          volumeMounts:
            - name: data
              mountPath: /data
      volumes:
        - name: data
          persistentVolumeClaim:
            claimName: diary
