# A user's machine, with clide, Docker's clients and the Dev Container CLI.
FROM clide-lab AS clients
RUN --mount=type=secret,id=extra_ca with-extra-ca apt-install docker-cli docker-compose

FROM clide:test AS devcontainer
COPY --from=clients /usr/bin/docker /usr/bin/
COPY --from=clients /usr/libexec/docker/cli-plugins/docker-compose /usr/libexec/docker/cli-plugins/
COPY --chmod=755 docker /usr/local/bin/
COPY package.json package-lock.json /opt/devcontainer/
RUN --mount=type=secret,id=extra_ca \
    with-extra-ca npm ci --ignore-scripts --no-audit --prefix /opt/devcontainer \
    && ln -s /opt/devcontainer/node_modules/.bin/devcontainer /usr/local/bin/
HEALTHCHECK NONE
ENTRYPOINT ["sleep", "infinity"]
