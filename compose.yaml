# The only definition of the box's hardening. Settings go in .env; see .env.example.

x-hardened: &hardened
  pull_policy: never
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # Rootless Podman needs keep-id, or the agent's files are not yours.
  userns_mode: ${CLIDE_USERNS:-}
  logging:
    driver: json-file
    options: {max-size: 10m, max-file: "3"}

x-build: &build
  context: .
  args:
    BASE_IMAGE: ${CLIDE_BASE_IMAGE:-debian:trixie-slim}
    CLIDE_AGENTS: ${CLIDE_AGENTS:-}
    CLIDE_APT_PACKAGES: ${CLIDE_APT_PACKAGES:-}
  secrets: [extra_ca]

x-workspace: &workspace
  {type: bind, source: "${PROJECT_DIR:-./workspace}", target: /workspace, bind: {create_host_path: true}}

services:
  web:
    <<: *hardened
    image: clide
    build: {<<: *build, target: box}
    command: [--behind-caddy]
    hostname: clide
    # So that the git watcher starts before the agent, and stops after it.
    depends_on: [checkpoints]
    # NET_RAW is for hosts whose kernel has only legacy iptables.
    cap_add: [NET_ADMIN, NET_RAW, SETUID, SETGID, KILL, CHOWN]
    # The agent gets all but 1,024. The kernel counts its uid's threads on the host against that.
    pids_limit: 12288
    mem_limit: ${CLIDE_MEMORY:-8g}
    cpus: ${CLIDE_CPUS:-2}
    # No secret goes here: `docker exec` would inherit it. The box reads .env itself, and gets
    # only the values that Compose uses, so that it validates the effective ones.
    environment:
      TTYD_PORT: ${TTYD_PORT:-127.0.0.1:7681}
      PROJECT_DIR: ${PROJECT_DIR:-}
      CADDY_HOSTNAME: ${CADDY_HOSTNAME:-}
      CADDY_TLS: ${CADDY_TLS:-}
      CADDY_ACME_DIRECTORY: ${CADDY_ACME_DIRECTORY:-}
      CADDY_ACME_CA: ${CADDY_ACME_CA:-}
      HOST_HOME: ${HOME:-}
    volumes:
      - *workspace
      # The directory, not the file, since editors save by rename. Only root can enter its parent.
      - .:/etc/clide/private/settings:ro
      - home:/home
      - state:/var/lib/clide
      - portal:/var/lib/clide-portal
      - link:/var/lib/clide-link
    tmpfs:
      - /run:size=64m
      # The agent writes here, and must not fill the tmpfs that contains the policy.
      - /run/clide/terminal:size=1m
      - /tmp:exec,size=2g
      - /var/tmp:exec,size=1g
    shm_size: 512m
    extra_hosts: ["host.docker.internal:host-gateway"]
    extends: {file: compose.networks.yaml, service: "box${CLIDE_NETWORKS:+-joined}"}

  checkpoints:
    <<: *hardened
    image: clide
    entrypoint: [/opt/clide/venv/bin/python, -I, -m, entrypoint.sidecar]
    # The box's own check covers it.
    healthcheck: {disable: true}
    restart: on-failure
    network_mode: none
    # Only to become the agent's user, which drops them.
    cap_add: [SETUID, SETGID, CHOWN]
    pids_limit: 256
    mem_limit: 2g
    environment:
      PROJECT_DIR: ${PROJECT_DIR:-}
    volumes:
      - *workspace
      - checkpoints:/var/lib/clide-checkpoints
      - link:/var/lib/clide-link

  caddy:
    <<: *hardened
    image: clide-caddy
    build: {<<: *build, target: caddy}
    # A box that fails to start leaves no port open.
    depends_on:
      web: {condition: service_healthy}
    restart: on-failure
    pids_limit: 256
    mem_limit: 256m
    environment:
      CADDY_SCHEME: http${CADDY_HOSTNAME:+s}
      CADDY_HOSTNAME: ${CADDY_HOSTNAME:-}
      CADDY_TLS: ${CADDY_TLS:-internal}
      CADDY_ISSUER: ${CADDY_ACME_DIRECTORY:+-directory}${CADDY_ACME_CA:+-ca}
      CADDY_ACME_DIRECTORY: ${CADDY_ACME_DIRECTORY:-}
    ports: ["${TTYD_PORT:-127.0.0.1:7681}:7681"]
    volumes:
      - portal:/var/lib/clide-portal:ro
      - caddy:/data
    networks: [edge]

networks:
  box:
  joined:
    name: ${CLIDE_FIRST_NETWORK:-${CLIDE_NETWORKS:-unused}}
    external: true
  edge:

volumes:
  home:
  state:
  portal:
  caddy:
  checkpoints:
  link:
  node-modules:
  venv:

secrets:
  extra_ca:
    file: ${CLIDE_EXTRA_CA:-/dev/null}
