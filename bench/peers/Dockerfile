# The box with the proxies that it is compared with, so that all run on the same libraries.
FROM clide:test AS peers
COPY . /opt/peers/
RUN --mount=type=secret,id=extra_ca \
    with-extra-ca apt-install squid \
    && python -m venv /opt/peers/venv \
    && with-extra-ca /opt/peers/venv/bin/pip install --no-cache-dir --require-hashes --no-deps \
        --requirement /opt/peers/requirements.txt \
    && with-extra-ca npm ci --ignore-scripts --prefix /opt/peers \
    && chmod -R a+rX /opt/peers
