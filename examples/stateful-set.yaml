# Each pod notes its starts on a volume of its own. Try `kubectl delete pod diary-1`, then `kubectl logs diary-1`.
apiVersion: v1
kind: Service
metadata:
  name: diary
spec:
  clusterIP: None
  selector:
    app: diary
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: diary
spec:
  serviceName: diary
  replicas: 2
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
          command: [sh, -c, 'echo "$(hostname -f) started" >> /data/starts; cat /data/starts; exec sleep 86400']
          volumeMounts:
            - name: data
              mountPath: /data
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 1Mi
