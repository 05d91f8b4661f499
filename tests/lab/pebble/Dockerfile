# An ACME authority for the lab.
FROM clide-lab AS pebble
RUN --mount=type=secret,id=extra_ca with-extra-ca apt-install pebble
