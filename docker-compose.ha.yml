# A cluster that outlives the loss of any one part: three etcd members, two apiservers behind one address,
# two controller-managers, two schedulers and three nodes. docs/etcd.md is its manual.
#
#   docker compose -f docker-compose.ha.yml up
#   KUBECONFIG=$PWD/kubeconfig kubectl get nodes

x-service: &service
  image: ${CORACLE_IMAGE:-coracle:compose-ha}
  pull_policy: never
  environment:
    CORACLE_API_PORT: ${CORACLE_API_PORT:-6443}
    CORACLE_LOG_LEVEL: ${CORACLE_LOG_LEVEL:-info}
    CORACLE_ETCD: ${CORACLE_NETWORK:-10.212.0}.111,${CORACLE_NETWORK:-10.212.0}.112,${CORACLE_NETWORK:-10.212.0}.113
    CORACLE_APISERVERS: ${CORACLE_NETWORK:-10.212.0}.121,${CORACLE_NETWORK:-10.212.0}.122

# These are as in docker-compose.yml, which explains them.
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
  depends_on: &after-setup
    setup:
      condition: service_completed_successfully
  ports: ["127.0.0.1::9440"]
  healthcheck:
    test: [CMD, coracle, container, health]
    interval: 5s
    timeout: 10s
    start_period: 60s
    retries: 2

x-node: &node
  <<: *component
  ports: ["127.0.0.1::9440", "127.0.0.1::9441", "127.0.0.1::30080"]
  cap_add: [ALL]
  cap_drop: [SYS_RESOURCE]
  device_cgroup_rules: ["a *:* rwm"]
  security_opt: ["seccomp=unconfined", "apparmor=unconfined", "label=disable"]

# `coracle chaos partition` takes a replica's link down.
x-replica: &replica
  <<: *component
  cap_add: [NET_ADMIN]

# `coracle chaos` also asks each apiserver by itself.
x-apiserver: &apiserver
  <<: *replica
  ports: ["127.0.0.1::9440", "127.0.0.1::${CORACLE_API_PORT:-6443}"]

x-identities: &identities
  - --certificate-lifetime=${CORACLE_CERTIFICATE_LIFETIME:-8760h}
  - --apiserver=${CORACLE_NETWORK:-10.212.0}.100
  - node-1=${CORACLE_NETWORK:-10.212.0}.101
  - node-2=${CORACLE_NETWORK:-10.212.0}.102
  - node-3=${CORACLE_NETWORK:-10.212.0}.103

services:
  setup:
    <<: *service
    build:
      context: .
      args:
        RUST_IMAGE: ${RUST_IMAGE:-rust:1.95-bookworm}
        BASE_IMAGE: ${BASE_IMAGE:-debian:bookworm-slim}
        PACKAGES: etcd-server haproxy
    entrypoint: [coracle, container, setup]
    command: *identities
    network_mode: none
    security_opt: ["label=disable"]
    volumes:
      - .:/checkout
      - authority:/var/lib/coracle/credentials
      - etcd-credentials:/credentials/etcd
      - apiserver-credentials:/credentials/apiserver
      - controller-manager-credentials:/credentials/controller-manager
      - scheduler-credentials:/credentials/scheduler
      - node-1-credentials:/credentials/node-1
      - node-2-credentials:/credentials/node-2
      - node-3-credentials:/credentials/node-3

  renewal:
    <<: *service
    entrypoint: [coracle, container, renew]
    command: *identities
    depends_on: *after-setup
    network_mode: none
    security_opt: ["label=disable"]
    volumes:
      - authority:/var/lib/coracle/credentials
      - etcd-credentials:/credentials/etcd
      - apiserver-credentials:/credentials/apiserver
      - controller-manager-credentials:/credentials/controller-manager
      - scheduler-credentials:/credentials/scheduler
      - node-1-credentials:/credentials/node-1
      - node-2-credentials:/credentials/node-2
      - node-3-credentials:/credentials/node-3

  etcd-1:
    <<: *replica
    command: [etcd-1, "--address=${CORACLE_NETWORK:-10.212.0}.111"]
    networks: {default: {ipv4_address: "${CORACLE_NETWORK:-10.212.0}.111"}}
    volumes:
      - etcd-credentials:/var/lib/coracle/credentials:ro
      - etcd-1:/var/lib/coracle/data

  etcd-2:
    <<: *replica
    command: [etcd-2, "--address=${CORACLE_NETWORK:-10.212.0}.112"]
    networks: {default: {ipv4_address: "${CORACLE_NETWORK:-10.212.0}.112"}}
    volumes:
      - etcd-credentials:/var/lib/coracle/credentials:ro
      - etcd-2:/var/lib/coracle/data

  etcd-3:
    <<: *replica
    command: [etcd-3, "--address=${CORACLE_NETWORK:-10.212.0}.113"]
    networks: {default: {ipv4_address: "${CORACLE_NETWORK:-10.212.0}.113"}}
    volumes:
      - etcd-credentials:/var/lib/coracle/credentials:ro
      - etcd-3:/var/lib/coracle/data

  apiserver-1:
    <<: *apiserver
    command: [apiserver-1, "--address=${CORACLE_NETWORK:-10.212.0}.121"]
    networks: {default: {ipv4_address: "${CORACLE_NETWORK:-10.212.0}.121"}}
    volumes:
      - apiserver-credentials:/var/lib/coracle/credentials:ro

  apiserver-2:
    <<: *apiserver
    command: [apiserver-2, "--address=${CORACLE_NETWORK:-10.212.0}.122"]
    networks: {default: {ipv4_address: "${CORACLE_NETWORK:-10.212.0}.122"}}
    volumes:
      - apiserver-credentials:/var/lib/coracle/credentials:ro

  # HAProxy, at the kubeconfig's address. The components need none, since they know both apiservers.
  balancer:
    <<: *component
    command: [balancer, "--address=${CORACLE_NETWORK:-10.212.0}.100"]
    ports:
      - 127.0.0.1:${CORACLE_API_PORT:-6443}:${CORACLE_API_PORT:-6443}
      - 127.0.0.1::9440
    networks: {default: {ipv4_address: "${CORACLE_NETWORK:-10.212.0}.100"}}

  controller-manager-1:
    <<: *replica
    command: [controller-manager-1, "--address=${CORACLE_NETWORK:-10.212.0}.131"]
    networks: {default: {ipv4_address: "${CORACLE_NETWORK:-10.212.0}.131"}}
    volumes:
      - controller-manager-credentials:/var/lib/coracle/credentials:ro

  controller-manager-2:
    <<: *replica
    command: [controller-manager-2, "--address=${CORACLE_NETWORK:-10.212.0}.132"]
    networks: {default: {ipv4_address: "${CORACLE_NETWORK:-10.212.0}.132"}}
    volumes:
      - controller-manager-credentials:/var/lib/coracle/credentials:ro

  scheduler-1:
    <<: *replica
    command: [scheduler-1, "--address=${CORACLE_NETWORK:-10.212.0}.141"]
    networks: {default: {ipv4_address: "${CORACLE_NETWORK:-10.212.0}.141"}}
    volumes:
      - scheduler-credentials:/var/lib/coracle/credentials:ro

  scheduler-2:
    <<: *replica
    command: [scheduler-2, "--address=${CORACLE_NETWORK:-10.212.0}.142"]
    networks: {default: {ipv4_address: "${CORACLE_NETWORK:-10.212.0}.142"}}
    volumes:
      - scheduler-credentials:/var/lib/coracle/credentials:ro

  node-1:
    <<: *node
    command: [node-1, "--address=${CORACLE_NETWORK:-10.212.0}.101"]
    hostname: node-1
    networks: {default: {ipv4_address: "${CORACLE_NETWORK:-10.212.0}.101"}}
    volumes:
      - node-1-credentials:/var/lib/coracle/credentials:ro
      - ha-node-1:/var/lib/coracle/nodes
      - images:/var/lib/coracle/images

  node-2:
    <<: *node
    command: [node-2, "--address=${CORACLE_NETWORK:-10.212.0}.102"]
    hostname: node-2
    networks: {default: {ipv4_address: "${CORACLE_NETWORK:-10.212.0}.102"}}
    volumes:
      - node-2-credentials:/var/lib/coracle/credentials:ro
      - ha-node-2:/var/lib/coracle/nodes
      - images:/var/lib/coracle/images

  node-3:
    <<: *node
    command: [node-3, "--address=${CORACLE_NETWORK:-10.212.0}.103"]
    hostname: node-3
    networks: {default: {ipv4_address: "${CORACLE_NETWORK:-10.212.0}.103"}}
    volumes:
      - node-3-credentials:/var/lib/coracle/credentials:ro
      - ha-node-3:/var/lib/coracle/nodes
      - images:/var/lib/coracle/images

networks:
  default:
    ipam:
      config:
        - subnet: ${CORACLE_NETWORK:-10.212.0}.0/24

# The authority and the images are shared with docker-compose.yml. The objects and the nodes' disks are not.
volumes:
  authority:
  etcd-credentials:
  apiserver-credentials:
  controller-manager-credentials:
  scheduler-credentials:
  node-1-credentials:
  node-2-credentials:
  node-3-credentials:
  images:
  etcd-1:
  etcd-2:
  etcd-3:
  ha-node-1:
  ha-node-2:
  ha-node-3:
