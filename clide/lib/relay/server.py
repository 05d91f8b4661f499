"""Runs a standalone relay, after rejecting unsafe options."""

import ipaddress
import logging
import socket
import ssl
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import uvicorn
from uvicorn.server import Server

from clide.lib.http import request_head
from clide.lib.http.origins import Origin
from clide.lib.http.uvicorn_server import BoundedH11Protocol
from clide.lib.relay import tokens
from clide.lib.relay.app import RelayApp, create_app
from clide.lib.relay.retention import RetentionPolicy
from clide.util.errors import (
    ConflictError,
    InvalidInputError,
    InvalidSettingsError,
    quote_text,
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ListenConfig:
    host: str
    port: int
    trusted_hosts: Sequence[str]
    certificate: Path | None
    key: Path | None

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    @property
    def is_exposed(self) -> bool:
        """A trusted host implies a reverse proxy, even on loopback."""
        return not self.is_loopback or bool(self.trusted_hosts)


class _Server(Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        assert isinstance(self.config.app, RelayApp)
        self.config.app.core.stop_waiting()
        await super().shutdown(sockets)


def run_server(
    database: Path, token_directory: Path, listen_config: ListenConfig, retention: RetentionPolicy
) -> None:
    trusted_hosts = [_parse_trusted_host(value) for value in listen_config.trusted_hosts]
    _validate_exposure(listen_config, token_directory)
    _validate_certificate(listen_config)
    listener = _create_listener(listen_config)
    app = create_app(
        database,
        token_directory,
        trusted_hosts,
        needs_token=listen_config.is_exposed,
        retention=retention,
    )
    options = uvicorn.Config(
        app,
        http=BoundedH11Protocol,
        ws="none",
        lifespan="on",
        h11_max_incomplete_event_size=request_head.MAX_HEAD_BYTES,
        ssl_certfile=listen_config.certificate,
        ssl_keyfile=listen_config.key,
        timeout_graceful_shutdown=5,
        proxy_headers=False,
        server_header=False,
        access_log=False,
        log_config=None,
        log_level="error",
    )
    if not (listen_config.is_loopback or listen_config.certificate):
        log.warning("Tokens will be sent unencrypted. Add --tls-cert and --tls-key.")
    scheme = "https" if listen_config.certificate else "http"
    host = f"[{listen_config.host}]" if ":" in listen_config.host else listen_config.host
    print(f"{scheme}://{host}:{listener.getsockname()[1]}/mcp", flush=True)
    _Server(options).run([listener])


def _parse_trusted_host(value: str) -> str:
    if not (origin := Origin.from_url(f"https://{value}")):
        raise InvalidInputError(
            f"--trusted-host: invalid host name {quote_text(value)}. Write it like"
            " relay.example.com."
        )
    return origin.host


def _validate_exposure(listen_config: ListenConfig, token_directory: Path) -> None:
    if not listen_config.is_exposed:
        return
    if not any(
        token.is_unexpired(time.time())
        for token in tokens.open_token_store(token_directory).read_records().values()
    ):
        raise InvalidSettingsError(
            "Other machines could reach this relay, and it has no token."
            " Run `clide relay token add NAME` first."
        )
    if not listen_config.trusted_hosts:
        raise InvalidInputError(
            f"{quote_text(listen_config.host)} is not loopback."
            " Add --trusted-host with the name or address that agents will use."
        )


def _validate_certificate(listen_config: ListenConfig) -> None:
    if bool(listen_config.certificate) != bool(listen_config.key):
        raise InvalidInputError("--tls-cert and --tls-key require each other. Pass both.")
    if listen_config.certificate:
        try:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(listen_config.certificate, listen_config.key, password="")
        except OSError as error:
            raise InvalidInputError(
                f"Cannot use --tls-cert and --tls-key: {error.strerror}."
                " Give a PEM certificate and its key, with no passphrase."
            ) from None


def _create_listener(listen_config: ListenConfig) -> socket.socket:
    family = socket.AF_INET6 if ":" in listen_config.host else socket.AF_INET
    try:
        listener = socket.create_server((listen_config.host, listen_config.port), family=family)
    except (OSError, TypeError) as error:
        raise ConflictError(f"Cannot listen: {error}. Choose another --host or --port.") from None
    # Accepted sockets inherit it. asyncio sets it only if a socket's `proto` is TCP.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
