# A cluster with one container for each part. docs/compose.md is its manual.
#
#   docker compose up
#   KUBECONFIG=$PWD/kubeconfig kubectl get nodes
#   cat dashboard.url

x-service: &service
  image: ${CORACLE_IMAGE:-coracle:compose}
  pull_policy: never
  environment:
    CORACLE_API_PORT: ${CORACLE_API_PORT:-6443}
    CORACLE_LOG_LEVEL: ${CORACLE_LOG_LEVEL:-info}

# A small init runs the component's own program, and starts it again if it crashes.
# There is no restart policy, so a container that is killed stays down.
x-component: &component
  <<: *service
  entrypoint:
    - coracle
    - container
    - init
    - --timing=${CORACLE_TIMING:-upstream}
    - --propagation-delay=${CORACLE_PROPAGATION_DELAY:-0}
  labels:
    coracle.component: "true"
  # The components start in any order.
  depends_on:
    setup:
      condition: service_completed_successfully
  # gRPC health, on a port of Docker's choosing.
  ports: ["127.0.0.1::9440"]
  healthcheck:
    test: [CMD, coracle, container, health]
    interval: 5s
    timeout: 10s
    start_period: 60s
    retries: 2

# As `privileged`, except that it also works where Docker lacks CAP_SYS_RESOURCE.
x-node: &node
  <<: *component
  # The kubelet's and the proxy's health, and one node port for hosts that cannot reach a container's address.
  ports: ["127.0.0.1::9440", "127.0.0.1::9441", "127.0.0.1::30080"]
  cap_add: [ALL]
  cap_drop: [SYS_RESOURCE]
  device_cgroup_rules: ["a *:* rwm"]
  security_opt: ["seccomp=unconfined", "apparmor=unconfined", "label=disable"]

services:
  # Gives each of the others its own credentials, writes ./kubeconfig and ./dashboard.url, and exits.
  setup:
    <<: *service
    build:
      context: .
      # The Dockerfile's defaults again, since Compose 1 passes an unset argument as an empty one.
      args:
        RUST_IMAGE: ${RUST_IMAGE:-rust:1.95-bookworm}
        BASE_IMAGE: ${BASE_IMAGE:-debian:bookworm-slim}
    entrypoint: [coracle, container, setup]
    command: &identities
      - --certificate-lifetime=${CORACLE_CERTIFICATE_LIFETIME:-8760h}
      - --apiserver=${CORACLE_NETWORK:-10.212.0}.100
      - --dashboard-port=${CORACLE_DASHBOARD_PORT:-6480}
      - node-1=${CORACLE_NETWORK:-10.212.0}.101
      - node-2=${CORACLE_NETWORK:-10.212.0}.102
      - node-3=${CORACLE_NETWORK:-10.212.0}.103
    network_mode: none
    security_opt: ["label=disable"]
    volumes:
      - .:/checkout
      - authority:/var/lib/coracle/credentials
      - apiserver-credentials:/credentials/apiserver
      - controller-manager-credentials:/credentials/controller-manager
      - scheduler-credentials:/credentials/scheduler
      - node-1-credentials:/credentials/node-1
      - node-2-credentials:/credentials/node-2
      - node-3-credentials:/credentials/node-3
      - dashboard-credentials:/credentials/dashboard

  # Gives them new certificates whenever theirs are half spent.
  renewal:
    <<: *service
    entrypoint: [coracle, container, renew]
    command: *identities
    depends_on:
      setup:
        condition: service_completed_successfully
    network_mode: none
    security_opt: ["label=disable"]
    volumes:
      - authority:/var/lib/coracle/credentials
      - apiserver-credentials:/credentials/apiserver
      - controller-manager-credentials:/credentials/controller-manager
      - scheduler-credentials:/credentials/scheduler
      - node-1-credentials:/credentials/node-1
      - node-2-credentials:/credentials/node-2
      - node-3-credentials:/credentials/node-3
      - dashboard-credentials:/credentials/dashboard

  apiserver:
    <<: *component
    command: [apiserver, "--address=${CORACLE_NETWORK:-10.212.0}.100"]
    networks:
      default:
        ipv4_address: ${CORACLE_NETWORK:-10.212.0}.100
    ports:
      - 127.0.0.1:${CORACLE_API_PORT:-6443}:${CORACLE_API_PORT:-6443}
      - 127.0.0.1::9440
    volumes:
      - apiserver-credentials:/var/lib/coracle/credentials:ro
      - apiserver-run:/var/lib/coracle/run
      - data:/var/lib/coracle/data

  controller-manager:
    <<: *component
    command: [controller-manager]
    volumes:
      - controller-manager-credentials:/var/lib/coracle/credentials:ro
      - controller-manager-run:/var/lib/coracle/run

  scheduler:
    <<: *component
    command: [scheduler]
    volumes:
      - scheduler-credentials:/var/lib/coracle/credentials:ro
      - scheduler-run:/var/lib/coracle/run

  node-1:
    <<: *node
    command: [node-1, "--address=${CORACLE_NETWORK:-10.212.0}.101"]
    hostname: node-1
    networks:
      default:
        ipv4_address: ${CORACLE_NETWORK:-10.212.0}.101
    volumes:
      - node-1-credentials:/var/lib/coracle/credentials:ro
      - node-1-run:/var/lib/coracle/run
      - node-1:/var/lib/coracle/nodes
      - images:/var/lib/coracle/images

  node-2:
    <<: *node
    command: [node-2, "--address=${CORACLE_NETWORK:-10.212.0}.102"]
    hostname: node-2
    networks:
      default:
        ipv4_address: ${CORACLE_NETWORK:-10.212.0}.102
    volumes:
      - node-2-credentials:/var/lib/coracle/credentials:ro
      - node-2-run:/var/lib/coracle/run
      - node-2:/var/lib/coracle/nodes
      - images:/var/lib/coracle/images

  node-3:
    <<: *node
    command: [node-3, "--address=${CORACLE_NETWORK:-10.212.0}.103"]
    hostname: node-3
    networks:
      default:
        ipv4_address: ${CORACLE_NETWORK:-10.212.0}.103
    volumes:
      - node-3-credentials:/var/lib/coracle/credentials:ro
      - node-3-run:/var/lib/coracle/run
      - node-3:/var/lib/coracle/nodes
      - images:/var/lib/coracle/images

  # It sees the others' control sockets, through which it follows and kills their processes, but not Docker's.
  dashboard:
    <<: *service
    entrypoint: [coracle, container, dashboard]
    depends_on:
      setup:
        condition: service_completed_successfully
    ports: ["127.0.0.1:${CORACLE_DASHBOARD_PORT:-6480}:6480"]
    healthcheck:
      test: [CMD, coracle, container, dashboard-health]
      interval: 5s
      timeout: 10s
      start_period: 60s
      retries: 2
    cap_drop: [ALL]
    read_only: true
    security_opt: ["label=disable", "no-new-privileges"]
    volumes:
      - dashboard-credentials:/var/lib/coracle/credentials:ro
      - apiserver-run:/services/apiserver/run:ro
      - controller-manager-run:/services/controller-manager/run:ro
      - scheduler-run:/services/scheduler/run:ro
      - node-1-run:/services/node-1/run:ro
      - node-2-run:/services/node-2/run:ro
      - node-3-run:/services/node-3/run:ro

# The addresses are fixed because certificates name them.
networks:
  default:
    ipam:
      config:
        - subnet: ${CORACLE_NETWORK:-10.212.0}.0/24

volumes:
  authority:
  apiserver-credentials:
  controller-manager-credentials:
  scheduler-credentials:
  node-1-credentials:
  node-2-credentials:
  node-3-credentials:
  dashboard-credentials:
  apiserver-run:
  controller-manager-run:
  scheduler-run:
  node-1-run:
  node-2-run:
  node-3-run:
  data:
  images:
  node-1:
  node-2:
  node-3:
