# Prints the time every minute. `kubectl create job now --from=cronjob/clock` runs it at once.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: clock
spec:
  schedule: "* * * * *"
  timeZone: Europe/London
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: OnFailure
          containers:
            - name: date
              image: busybox:1.36
              command: [date]
