# A company's proxy. This build of Squid can also re-sign TLS.
FROM clide-lab AS squid
RUN --mount=type=secret,id=extra_ca with-extra-ca apt-install squid-openssl
