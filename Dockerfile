# Targets: box (the default), caddy, and lab and page-check for tests. Stable layers come first.
# There is no `syntax` line and one FROM image, so a machine with no registry can build this.
ARG BASE_IMAGE=debian:trixie-slim


FROM ${BASE_IMAGE} AS base
USER root
ENV LANG=C.UTF-8
COPY --chmod=755 image/apt-install image/with-extra-ca /usr/local/sbin/
# The two digests are for Podman; see clide/host/cli/prerequisites/build_digests.py.
ARG CLIDE_TOOLS_DIGEST
# policy-rc.d keeps a package from starting its service during the build.
RUN --mount=type=secret,id=extra_ca \
    printf '#!/bin/sh\nexit 101\n' > /usr/sbin/policy-rc.d \
    && chmod 755 /usr/sbin/policy-rc.d \
    && with-extra-ca apt-install ca-certificates


FROM base AS caddy
RUN --mount=type=secret,id=extra_ca \
    --mount=source=image/add-backports,target=/build/add-backports \
    groupadd --gid 405 clide-caddy \
    && useradd --system --uid 405 --gid 405 --home-dir /data --shell /usr/sbin/nologin clide-caddy \
    && with-extra-ca sh /build/add-backports \
    && with-extra-ca apt-install caddy/trixie-backports tini \
    && find / -xdev -type f -perm /6000 -exec chmod a-s {} + \
    && install -d -o 405 -g 405 /data /config \
    && install -d -g 405 -m 750 /var/lib/clide-portal
ARG CLIDE_UPDATED=""
RUN --mount=type=secret,id=extra_ca \
    --mount=source=image/apt-upgrade,target=/build/apt-upgrade \
    [ -z "$CLIDE_UPDATED" ] || { \
        with-extra-ca sh /build/apt-upgrade \
        && find / -xdev -type f -perm /6000 -exec chmod a-s {} +; }
COPY --chmod=644 Caddyfile /etc/caddy/Caddyfile
ENV XDG_DATA_HOME=/data XDG_CONFIG_HOME=/config
USER 405:405
# Kills a Caddy that accepts a connection and never responds, so that the engine restarts it.
# The request is malformed, so Caddy does not forward it, and longer than the 24 bytes that Caddy
# reads first. Only under tini can it be killed.
# Each check costs the engine a new process, so they are infrequent. In the start period, Docker 27
# and later check every 5 s, so `docker compose up --wait` does not take a whole interval.
HEALTHCHECK --interval=30s --start-period=10s --timeout=20s CMD ["bash", "-c", \
    "exec 3<>/dev/tcp/127.0.0.1/7681 || exit 1; echo 'GET /is-anybody-there-at-all ?' >&3; read -rt 15 <&3 || (($? < 128)) || kill -KILL -1"]
ENTRYPOINT ["tini", "--"]
CMD ["caddy", "run", "--config", "/etc/caddy/Caddyfile", "--adapter", "caddyfile"]


FROM base AS python
RUN --mount=type=secret,id=extra_ca \
    with-extra-ca apt-install python3 python3-pip python3-venv python-is-python3


FROM python AS lab
RUN --mount=type=secret,id=extra_ca \
    with-extra-ca apt-install \
        curl git iproute2 nginx-light openssh-server postgresql python3-aiohttp python3-dnspython \
        python3-graphql-core


FROM python AS conda
RUN --mount=type=secret,id=extra_ca \
    --mount=source=requirements/conda.txt,target=/build/conda.txt \
    --mount=source=image/install_conda_tools.py,target=/build/install_conda_tools.py \
    --mount=source=image/conda,target=/build/conda \
    python -m venv /tmp/installer \
    && with-extra-ca /tmp/installer/bin/pip install --no-cache-dir --require-hashes --no-deps \
        --only-binary=:all: --requirement /build/conda.txt \
    && with-extra-ca /tmp/installer/bin/python /build/install_conda_tools.py \
    && rm -rf /tmp/installer /root/.cache /opt/tools/share/doc /opt/tools/share/man \
    && find /opt/tools -name '*.a' -delete


# /opt/tools/bin stays off PATH: its openssl and the like must not shadow Debian's.
FROM python AS tools
COPY --from=conda /opt/tools /opt/tools
RUN for command in gh glab node npm npx ttyd; do \
        ln -s "/opt/tools/bin/$command" /usr/local/bin/; \
    done


FROM tools AS page
ARG npm_config_audit=false npm_config_fund=false npm_config_update_notifier=false
WORKDIR /page
COPY clide/services/portal/page/package.json clide/services/portal/page/package-lock.json ./
RUN --mount=type=secret,id=extra_ca with-extra-ca npm ci --ignore-scripts --omit=dev
COPY clide/services/portal/page/ ./
RUN npm run build


# scripts/test builds this stage, so that linting and type-checking need no Node.js on the host.
FROM tools AS page-check
ARG npm_config_audit=false npm_config_fund=false npm_config_update_notifier=false
WORKDIR /page
COPY clide/services/portal/page/package.json clide/services/portal/page/package-lock.json ./
RUN --mount=type=secret,id=extra_ca with-extra-ca npm ci --ignore-scripts
COPY clide/services/portal/page/ ./
RUN npm run check


FROM tools AS agents
ARG npm_config_audit=false npm_config_fund=false npm_config_update_notifier=false
# Empty selects every agent.
ARG CLIDE_AGENTS=""
RUN --mount=type=secret,id=extra_ca \
    --mount=source=image/install_agents.py,target=/build/install_agents.py \
    --mount=source=image/agents,target=/build/agents \
    with-extra-ca python /build/install_agents.py \
    && rm -rf /root/.npm /tmp/*


FROM agents AS box

# Before any package adds users of its own, so that these ids are free.
RUN set -e; \
    for account in resolver:401 gateway:402 portal:403 audit:404 caddy:405 approvals:406 \
            chat:407 relay:408 tunnel:409 inspector:410; do \
        name="clide-${account%:*}" id="${account#*:}"; \
        groupadd --gid "$id" "$name"; \
        useradd --system --uid "$id" --gid "$id" --home-dir /nonexistent \
            --shell /usr/sbin/nologin "$name"; \
    done; \
    groupadd --gid 400 --users clide-portal,clide-chat clide-deciders; \
    groupadd --gid 1000 clide; \
    useradd --uid 1000 --gid 1000 --no-create-home --home-dir /home/clide --shell /bin/bash clide; \
    install -d -o 1000 -g 1000 /workspace; \
    install -d /home /etc/clide /var/lib/clide /var/lib/clide-checkpoints /var/lib/clide-link; \
    install -d -m 700 /etc/clide/private; \
    install -d /etc/clide/private/settings; \
    install -d -g 405 -m 750 /var/lib/clide-portal

# /etc is read-only at run time; extrausers lets the boot give the agent the project's uid.
# It comes second because it returns its first line for a lookup of uid 0.
RUN --mount=type=secret,id=extra_ca \
    with-extra-ca apt-install \
        acl gosu haproxy iproute2 iptables libnss-extrausers p11-kit-modules procps restic tmux \
        util-linux \
        curl git git-lfs jq less nano ncurses-term openssh-client ripgrep tzdata unzip vim-tiny \
        xz-utils zstd \
        g++ gcc libc6-dev make python3-dev \
    && rm /usr/bin/*lto-dump* \
    && sed -i -e 's/^passwd:.*/passwd: files extrausers/' \
        -e 's/^group:.*/group: files extrausers/' /etc/nsswitch.conf \
    && rm -rf /var/lib/extrausers \
    && ln -s /run/clide/users /var/lib/extrausers

RUN --mount=type=secret,id=extra_ca \
    --mount=source=requirements/box.txt,target=/build/box.txt \
    --mount=source=requirements/uv.txt,target=/build/uv.txt \
    set -e; \
    locked="install --no-cache-dir --require-hashes --no-deps --only-binary=:all: --requirement"; \
    python -m venv --without-pip /opt/uv; \
    with-extra-ca pip --python /opt/uv $locked /build/uv.txt; \
    ln -s /opt/uv/bin/uv /opt/uv/bin/uvx /usr/local/bin/; \
    python -m venv --without-pip /opt/clide/venv; \
    with-extra-ca pip --python /opt/clide/venv $locked /build/box.txt; \
    strip --strip-debug /opt/clide/venv/lib/python3*/site-packages/uvloop/*.so; \
    echo /opt/clide/src > "$(echo /opt/clide/venv/lib/python3*/site-packages)/clide.pth"

RUN --mount=type=secret,id=extra_ca \
    --mount=source=image/find_registries.py,target=/build/find_registries.py \
    --mount=source=image/yarn,target=/build/yarn \
    with-extra-ca python /build/find_registries.py > /etc/clide/registries.json \
    && rm -rf /root/.npm /tmp/*

# The installer of toolchains.
RUN --mount=type=secret,id=extra_ca \
    --mount=source=requirements/conda.txt,target=/build/conda.txt \
    with-extra-ca pip --python /opt/clide/venv install --no-cache-dir --require-hashes --no-deps \
        --only-binary=:all: --requirement /build/conda.txt \
    && strip /opt/clide/venv/lib/python3*/site-packages/rattler/*.so

# node-gyp 9 and older import distutils, which setuptools now provides.
RUN --mount=type=secret,id=extra_ca with-extra-ca apt-install python3-setuptools

# `clide update` passes the time, so that this step runs again.
ARG CLIDE_UPDATED=""
RUN --mount=type=secret,id=extra_ca \
    --mount=source=image/apt-upgrade,target=/build/apt-upgrade \
    --mount=source=image/update_agents.py,target=/build/update_agents.py \
    [ -z "$CLIDE_UPDATED" ] || { \
        with-extra-ca sh /build/apt-upgrade \
        && npm_config_audit=false with-extra-ca python /build/update_agents.py \
        && rm -rf /root/.npm /tmp/*; }

# The root is read-only at run time, so a module with no valid .pyc is compiled at every start.
ARG CLIDE_APT_PACKAGES=""
RUN --mount=type=secret,id=extra_ca \
    --mount=source=image/install_apt_packages.py,target=/build/install_apt_packages.py \
    with-extra-ca python /build/install_apt_packages.py \
    && find / -xdev -type f -perm /6000 -exec chmod a-s {} + \
    && python -m compileall -q /usr/lib/python3.* /opt/clide/venv/lib

# The boot adds the box's own CA to the bundle. The copy serves builds that start from this image.
RUN install -D -m 644 /etc/ssl/certs/ca-certificates.crt /run/clide/ca-bundle.pem \
    && ln -sf /run/clide/ca-bundle.pem /etc/ssl/certs/ca-certificates.crt \
    && install -d /etc/firefox/policies \
    && ln -sf /run/clide/firefox/policies.json /etc/firefox/policies/policies.json

ARG CLIDE_CODE_DIGEST
RUN --mount=source=image/install_agent_config.py,target=/build/install_agent_config.py \
    --mount=source=clide/catalog/data/agents,target=/build/descriptors \
    python /build/install_agent_config.py /build/descriptors /etc

# The boot writes the preload list, for the agent alone. See docs/dependencies.md.
# clide-pty starts through the link `interpreter`, so that `pkill -9 -f python` spares the terminals.
# pip cannot damage the read-only /usr: outside a virtual environment, it installs into ~/.local.
RUN --mount=source=entrypoint/preload,target=/build/preload \
    --mount=source=firewall/gateway,target=/build/gateway \
    install -d /opt/clide/lib \
    && gcc -O2 -Wall -Werror -shared -fPIC -s -fno-delete-null-pointer-checks \
        -o /opt/clide/lib/libclide-environments.so /build/preload/*.c \
    && gcc -O2 -Wall -Werror -shared -fPIC -s \
        -o /opt/clide/lib/libclide-playwright.so /build/preload/playwright.c \
    && gcc -O2 -Wall -Werror -shared -fPIC -s \
        -o /opt/clide/lib/libclide-gateway.so /build/gateway/*.c \
    && ln -s /run/clide/ld.so.preload /etc/ld.so.preload \
    && ln -sf clide-uv /usr/local/bin/uv \
    && ln -sf clide-uv /usr/local/bin/uvx \
    && ln -s clide-corepack /usr/local/bin/corepack \
    && ln -s clide-nvm /usr/local/bin/nvm \
    && ln -s python /opt/clide/venv/bin/interpreter \
    && printf '[global]\nbreak-system-packages = true\n' > /usr/pip.conf

RUN --mount=source=image/copy-readable,target=/build/copy-readable \
    --mount=source=clide,target=/build/clide \
    --mount=source=entrypoint,target=/build/entrypoint \
    --mount=source=firewall,target=/build/firewall \
    --mount=from=page,source=/page/dist,target=/build/static \
    set -e; \
    copy="bash /build/copy-readable"; \
    $copy /build/clide /opt/clide/src/clide --exclude=./services/portal/page; \
    $copy /build/static /opt/clide/src/clide/services/portal/static; \
    $copy /build/firewall /opt/clide/src/firewall; \
    $copy /build/entrypoint /opt/clide/src/entrypoint --exclude=./rootfs; \
    $copy /build/entrypoint/rootfs /; \
    find /usr/local/bin -type f -name 'clide*' -exec chmod 755 {} +; \
    cp --recursive --symbolic-link /usr/lib/git-core /usr/local/lib/; \
    for path in /usr/bin/git /usr/local/lib/git-core/git; do \
        ln -sf /usr/local/bin/clide-git "$path"; \
    done; \
    python -m compileall -q /opt/clide/src; \
    /opt/clide/venv/bin/python -I -m firewall.common.templating; \
    /opt/clide/venv/bin/python -I -m clide.agent.packages.commands; \
    /opt/clide/venv/bin/python -I -m clide.agent.toolchains.shims
# Older engines leave the mount points behind.
RUN rm -rf /build

# VERSION in clide/ipc/protocol.py. The host command reads it to detect an outdated box.
LABEL clide.protocol=2
WORKDIR /
# No start period: in one, newer engines check every 5 s. The check itself waits for the boot,
# which takes minutes on an overloaded host.
HEALTHCHECK --interval=200ms --timeout=10m --retries=2 CMD ["clide-health", "--at-change"]
# Setting ENTRYPOINT also clears the base image's CMD.
ENTRYPOINT ["/opt/clide/venv/bin/python", "-I", "-m", "entrypoint.boot"]
