"""Host commands without the constants and programs that Windows lacks."""

import os
import socket
import sys
from types import SimpleNamespace

import pytest

from clide.host.cli import box
from clide.host.cli.backup import pause
from clide.host.cli.commands import relay
from clide.host.forward import server
from clide.util.errors import PrerequisiteError


def test_forward_rejects_an_excess_connection_without_msg_dontwait(monkeypatch):
    monkeypatch.delattr(socket, "MSG_DONTWAIT")
    browser, client = socket.socketpair()
    with browser:
        server._reject_connection(client)
        assert browser.recv(4096).startswith(b"HTTP/1.1 503")


def test_backup_pauses_the_box_without_a_posix_shell(install_fake_command, monkeypatch):
    docker_calls = install_fake_command("docker", "")
    monkeypatch.setenv("PATH", os.environ["PATH"].split(os.pathsep)[0])
    monkeypatch.setattr(box, "find_box", lambda _: None)

    def list_pause_calls():
        return [line for line in docker_calls.read_text().splitlines() if "pause " in line]

    # `docker compose run` adds a second container to a service.
    ids_by_service = {"web": "web\n", "checkpoints": "a\nb\n"}
    compose = SimpleNamespace(
        check_output=lambda *arguments: ids_by_service[arguments[-1]], project=None
    )
    with pause.pause_box(compose):
        assert list_pause_calls() == ["pause web a b"]
    assert list_pause_calls() == ["pause web a b", "unpause web a b"]


def test_relay_serve_on_windows_suggests_wsl(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "platform", "win32")
    with pytest.raises(PrerequisiteError, match="Run it in WSL"):
        relay.serve_relay(stdio=True, port=1, data=tmp_path)
