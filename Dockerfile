# The image that every service of the Compose files runs. It needs neither BuildKit nor buildx.

# The two must be of the same Debian release, since the programs are linked against its C library.
ARG RUST_IMAGE=rust:1.95-bookworm
ARG BASE_IMAGE=debian:bookworm-slim

FROM ${BASE_IMAGE} AS base
# Beyond what a node needs.
ARG PACKAGES=
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates conntrack nftables ${PACKAGES} \
 && rm -rf /var/lib/apt/lists/*
# So that `coracle` in a container acts on what runs there.
ENV CORACLE_DIR=/var/lib/coracle

# For programs that are already built: docker build --target prebuilt --file Dockerfile THEIR_FOLDER
# It comes before the stages that compile, because the classic builder runs every stage up to its target.
FROM base AS prebuilt
COPY . /usr/local/bin/

# The workspace with its code taken out. This changes only when a manifest does.
FROM ${RUST_IMAGE} AS outline
WORKDIR /src
COPY . .
RUN find . -type f ! -name 'Cargo.*' ! -name lib.rs ! -name main.rs ! -name build.rs -delete \
 && find . -type d -empty -delete \
 && find . -name lib.rs -exec truncate --size 0 {} + \
 && echo 'fn main() {}' | tee $(find . -name main.rs -o -name build.rs)

FROM ${RUST_IMAGE} AS build
WORKDIR /src
ENV CARGO_TARGET_DIR=/target
COPY --from=outline /src .
RUN cargo build --release --locked --workspace --bins
COPY . .
# Cargo goes by the files' times, and the real ones are older than their outlines.
RUN find . -type f -exec touch {} + \
 && cargo build --release --locked --workspace --bins \
 && mkdir /programs \
 && cd /target/release \
 && cp coracle coracle-apiserver coracle-controller-manager coracle-scheduler coracle-kubelet coracle-proxy /programs

FROM base
COPY --from=build /programs/ /usr/local/bin/
