# Keys are KIND/NAME, which is also the UID. `T-30` is 30 s ago, and `owner` stands for a controller reference.
namespace/default: {spec: {finalizers: [kubernetes]}}
node/n1: &node
  status: {allocatable: {cpu: "2", memory: 4Gi, pods: "10"}, conditions: [{type: Ready, status: "True"}]}
node/n2: *node
lease/n1: &heartbeat {metadata: {namespace: kube-node-lease}, spec: {renewTime: T-40, leaseDurationSeconds: 40}}
lease/n2: *heartbeat
lease/kube-scheduler: &term {metadata: {namespace: kube-system}, spec: {renewTime: T-15, leaseDurationSeconds: 15}}
lease/kube-controller-manager: *term

deployment/web:
  metadata: {generation: 1}
  spec: &workload {replicas: 2, selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {}}}
  status: {observedGeneration: 1, replicas: 2, updatedReplicas: 2, readyReplicas: 2}
replicaset/web-1:
  owner: deployment/web
  metadata: {labels: {app: web}, annotations: {deployment.kubernetes.io/revision: "1"}}
  spec: *workload
  status: {replicas: 2, readyReplicas: 2}
pod/web-a: &replica
  owner: replicaset/web-1
  metadata: {labels: {app: web}}
  spec: &spec {nodeName: n1, containers: [{name: main, image: "app:1", ports: [{name: http, containerPort: 8080}]}]}
  status: &running
    phase: Running
    conditions: [{type: Ready, status: "True"}]
    containerStatuses: [{name: main, ready: true, started: true, state: {running: {startedAt: T-900}}}]
pod/web-b: {<<: *replica, spec: {<<: *spec, nodeName: n2}}
service/web: {spec: {selector: {app: web}, ports: [{port: 80, targetPort: http}]}}
endpointslice/web: {metadata: {labels: {kubernetes.io/service-name: web}}, endpoints: [{addresses: [10.0.0.1]}]}
poddisruptionbudget/web:
  spec: {minAvailable: 1, selector: {matchLabels: {app: web}}}
  status: {currentHealthy: 2, desiredHealthy: 1, expectedPods: 2, disruptionsAllowed: 1}
horizontalpodautoscaler/web:
  spec:
    maxReplicas: 2
    scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
    metrics: [{resource: {name: cpu, target: {averageUtilization: 80}}}]
  status:
    currentReplicas: 2
    desiredReplicas: 2
    currentMetrics: [{resource: {name: cpu, current: {averageUtilization: 75}}}]
    conditions: [{type: AbleToScale, status: "True"}]

statefulset/db:
  spec: {replicas: 1, selector: {matchLabels: {app: db}}}
  status: {replicas: 1, readyReplicas: 1, updatedReplicas: 1, updateRevision: one}
pod/db-0:
  owner: statefulset/db
  metadata: {labels: {app: db, controller-revision-hash: one}}
  spec: {<<: *spec, nodeName: n2, volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]}
  status: *running
persistentvolumeclaim/data:
  metadata: {annotations: {pv.kubernetes.io/bind-completed: "yes"}}
  spec: {volumeName: disk, storageClassName: standard}
  status: {phase: Bound}
persistentvolume/disk: {spec: {claimRef: {namespace: default, name: data}}, status: {phase: Bound}}
storageclass/standard: {provisioner: disks.example.com}

daemonset/agent:
  spec: {selector: {matchLabels: {app: agent}}}
  status: {desiredNumberScheduled: 1, currentNumberScheduled: 1, updatedNumberScheduled: 1, numberReady: 1}
pod/agent-a: {<<: *replica, owner: daemonset/agent, metadata: {labels: {app: agent}}}

cronjob/hourly: {spec: {schedule: "0 * * * *"}, status: {lastScheduleTime: T-1800}}
job/hourly-1: {owner: cronjob/hourly, spec: {selector: {matchLabels: {app: hourly}}}}
pod/hourly-a:
  owner: job/hourly-1
  metadata: {labels: {app: hourly}}
  spec: {<<: *spec, nodeName: n2, restartPolicy: Never}
  status: *running

widget/w: {metadata: {generation: 2}, status: {observedGeneration: 2, conditions: [{type: Ready, status: "True"}]}}
configmap/settings: {}
