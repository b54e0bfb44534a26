# Five numbered tasks, two at a time. Follow them with `kubectl logs -l job-name=squares`.
apiVersion: batch/v1
kind: Job
metadata:
  name: squares
spec:
  completionMode: Indexed
  completions: 5
  parallelism: 2
  ttlSecondsAfterFinished: 600
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: square
          image: busybox:1.36
          command: [sh, -c, 'echo "$HOSTNAME: $(expr $JOB_COMPLETION_INDEX \* $JOB_COMPLETION_INDEX)"']
