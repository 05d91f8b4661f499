import pytest

from firewall.common.network import is_host_network

BRIDGE, PODMAN = "sys/class/net/docker0/bridge", "run/.containerenv"
CONMON_SOCKET, BOX_SOCKET = "/proc/self/fd/12/attach", "/run/clide/keeper.sock"


@pytest.mark.parametrize(
    ("existing_path", "socket", "expected"),
    [
        (BRIDGE, BOX_SOCKET, True),
        (PODMAN, CONMON_SOCKET, True),
        (PODMAN, BOX_SOCKET, False),
        ("run", CONMON_SOCKET, False),
    ],
)
def test_host_network_is_detected_with_or_without_bridge(tmp_path, existing_path, socket, expected):
    for path in (existing_path, "proc/net"):
        (tmp_path / path).mkdir(parents=True)
    line = f"0000000000000000: 00000002 00000000 00010000 0005 01 4242 {socket}\n"
    (tmp_path / "proc/net/unix").write_text(line)
    assert is_host_network(tmp_path) is expected
