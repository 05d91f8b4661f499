import configparser
import re

from entrypoint.common.listeners import Feature
from entrypoint.provision.services import WEB_SERVICES
from entrypoint.provision.supervisor_config import render_supervisor_config
from firewall.common import layout
from tests.paths import PROJECT

SOCKET_NAMES = [spec.name for service in WEB_SERVICES for spec in service.sockets]


def render_programs(*features):
    config = configparser.RawConfigParser()
    config.read_string(
        render_supervisor_config(["audit-read", "audit-write", *SOCKET_NAMES], features)
    )
    return {name[8:]: config[name] for name in config if name.startswith("program:")}


def test_each_service_uid_has_an_account_and_is_filtered():
    dockerfile = (PROJECT / "Dockerfile").read_text()
    for service in WEB_SERVICES:
        if service.uid:
            assert service.uid in layout.SERVICE_UIDS
            assert re.search(rf"\b{service.name}:{service.uid}\b", dockerfile)


def test_no_socket_belongs_to_two_services():
    assert len(SOCKET_NAMES) == len(set(SOCKET_NAMES))


def test_features_select_the_services_and_their_probes():
    programs = render_programs(Feature.NO_FIREWALL, Feature.SIDECAR)
    probed_names = "portal ttyd audit approvals chat turns"
    assert list(programs) == [*probed_names.split(), "watchdog", "login"]
    assert programs["watchdog"]["command"].endswith(f"watchdog {probed_names} checkpoints gitwatch")


def test_service_inherits_only_its_own_descriptors():
    programs = render_programs(Feature.FIREWALL)
    assert programs["ttyd"]["environment"] == 'CLIDE_DESCRIPTORS=""'
    assert (
        programs["audit"]["environment"]
        == 'CLIDE_DESCRIPTORS="audit-read audit-probe audit-kernel"'
    )
    assert programs["chat"]["environment"] == (
        'CLIDE_DESCRIPTORS="audit-write chat-probe chat-posts chat-tasks",CLIDE_ON_DEMAND="turns"'
    )
