import re

from tests.lab import probes


def test_default_route_of_box_is_unreachable(lab, open_box):
    """Even a broken firewall therefore sends nothing off the machine."""
    (gateway,) = re.findall(r"default via (\S+)", open_box.run_as_root("ip -4 route").stdout)
    assert gateway.rpartition(".")[0] in lab.dead_end.attrs["IPAM"]["Config"][0]["Subnet"]
    assert probes.send_packet(open_box, gateway, 9) in ("timeout", "EHOSTUNREACH")
    assert "lladdr" not in open_box.run_as_root(f"ip neighbour show {gateway}").stdout


def test_lab_box_shares_no_image_tag_with_the_users_box(create_box):
    box = create_box()

    def list_images(*overlays):
        return {
            service["image"] for service in box.get_compose_config(*overlays)["services"].values()
        }

    assert list_images().isdisjoint(list_images("compose.override.yaml"))
