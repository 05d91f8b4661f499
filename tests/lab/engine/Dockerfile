# Machines that have one of Debian's engines, the docker command with Compose, and clide.
FROM clide-lab AS clients
RUN --mount=type=secret,id=extra_ca \
    with-extra-ca apt-install acl catatonit docker-cli docker-compose iptables procps
COPY --chmod=755 clide /usr/local/bin/


FROM clients AS docker26
RUN --mount=type=secret,id=extra_ca with-extra-ca apt-install docker.io
# The libraries of the `clide` command. Its code is mounted.
COPY --from=clide:test /opt/clide/venv /opt/clide/venv


# Also has one ordinary user.
FROM clients AS podman
RUN --mount=type=secret,id=extra_ca \
    with-extra-ca apt-install aardvark-dns crun netavark nftables passt podman uidmap
ENV PODMAN_IGNORE_CGROUPSV1_WARNING=1
RUN useradd --uid 1234 --create-home person \
    && echo person:100000:65536 | tee /etc/subuid > /etc/subgid \
    && install -d -o person -g person /run/user/1234 /kept/person /store/person \
    && install -d /run/user/0 /kept/root /store/root
COPY --from=clide:test /opt/clide/venv /opt/clide/venv
COPY containers.conf /etc/containers/
