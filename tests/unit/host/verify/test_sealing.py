import json
from pathlib import Path

from clide.host.verify import sealing
from clide.host.verify.canaries import Canaries

SETTINGS_DIRECTORY = Path("/srv/operator/clide")
VALUES = {
    "TTYD_USER": "operator",
    "TTYD_PASS": "real pa$$word's",
    "GH_TOKEN": "real-github-token",
    "CLIDE_PASS_ENV": "DATABASE_URL",
    "DATABASE_URL": "postgres://real",
    "UNRELATED": "real too",
    "CLIDE_INSPECT": "all",
}


def create_bind_mount(source, target):
    return {"type": "bind", "source": source, "target": target}


def seal_web_service(**web):
    model = {"services": {"web": {"volumes": [], **web}, "database": {"image": "postgres"}}}
    return sealing.seal_services(model, Canaries(VALUES), SETTINGS_DIRECTORY)


def test_canary_settings_keep_their_names_and_contain_no_secret():
    settings = Canaries(VALUES).build_settings()
    assert set(settings) == set(VALUES) - {"UNRELATED"}
    assert settings["CLIDE_INSPECT"] == "all"
    assert "real" not in json.dumps(settings)


def test_secret_in_a_variable_is_replaced_under_any_name():
    variables = {
        "LOGIN": "me:real pa$$$$word's",
        "GH_TOKEN": "real-",
        "OTHER_KEY": "real",
        "A": "b",
    }
    environment = seal_web_service(environment=variables)["web"]["environment"]
    assert "real" not in json.dumps(environment)
    assert environment["LOGIN"].startswith("me:canary")
    assert environment["A"] == "b"


def test_nothing_that_reaches_the_host_or_another_service_is_copied():
    host_keys = {
        "privileged": True,
        "network_mode": "host",
        "pid": "host",
        "ports": [{"target": 22}],
        "labels": {"traefik.enable": "true"},
        "container_name": "the-real-box",
        "a_key_of_tomorrow": 1,
    }
    services = seal_web_service(**host_keys, logging={"driver": "syslog"}, read_only=False)
    assert list(services) == ["web"]
    assert not set(host_keys) & set(services["web"])
    assert services["web"]["logging"] == {"driver": "json-file"}
    assert services["web"]["read_only"] is False


def test_no_host_directory_is_mounted():
    volumes = [
        create_bind_mount("/srv/project", "/workspace"),
        create_bind_mount(str(SETTINGS_DIRECTORY), "/etc/clide/private/settings"),
        create_bind_mount("/srv/shared", "/etc/clide/private/shared"),
        create_bind_mount("/srv/operator", "/mnt/home"),
        create_bind_mount("/srv/data", "/data"),
    ]
    assert {
        m["target"]: m["source"] for m in seal_web_service(volumes=volumes)["web"]["volumes"]
    } == {
        "/workspace": "empty-workspace",
        "/etc/clide/private/settings": ".",
        "/mnt/home/clide": ".",
    }
    assert sealing.list_omitted_mounts({"volumes": volumes}, SETTINGS_DIRECTORY) == ["/data"]


def test_host_exposures_are_listed():
    web = {
        "privileged": True,
        "ipc": "host",
        "security_opt": ["no-new-privileges:true", "seccomp=unconfined"],
        "volumes": [
            create_bind_mount("/srv/engine.sock", "/engine"),
            {"type": "tmpfs", "target": "/x"},
        ],
    }
    expected = ["privileged", "ipc: host", "seccomp=unconfined", "/srv/engine.sock"]
    assert list(sealing.list_host_exposures(web)) == expected
