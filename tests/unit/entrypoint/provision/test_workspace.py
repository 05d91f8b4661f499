from pathlib import PurePath

import pytest

from clide.runtime import paths
from clide.util.errors import InvalidSettingsError, PrerequisiteError
from clide.util.mounts import Mount
from entrypoint.provision import workspace
from entrypoint.provision.workspace import describe_write_failure, require_keep_id_mapping

SETTINGS_MOUNT = Mount("8:1", PurePath("/srv/clide"), paths.SETTINGS)


def check_mounts(workspace_source, submount_source, submount_name):
    workspace.require_safe_mounts(
        [
            SETTINGS_MOUNT,
            Mount("8:2", PurePath(submount_source), paths.SETTINGS / submount_name),
            Mount("8:2", PurePath(workspace_source), paths.WORKSPACE),
        ]
    )


@pytest.mark.parametrize(
    "layout",
    [("/", "/", "workspace"), ("/app", "/app", "workspace"), ("/scripts", "/", "projects")],
)
def test_workspace_on_its_own_mount_is_accepted(layout):
    assert check_mounts(*layout) is None


@pytest.mark.parametrize(
    ("layout", "expected_message"),
    [
        (("/app", "/app/secrets", ".env"), "own .env"),
        (("/app", "/app/tools", "scripts"), "own source"),
        (("/app/tools/x", "/app/tools", "scripts"), "own source"),
    ],
)
def test_settings_mounted_from_the_workspace_are_rejected(layout, expected_message):
    with pytest.raises(InvalidSettingsError, match=expected_message):
        check_mounts(*layout)


def test_fix_under_a_rootless_engine_names_the_hosts_uids():
    message = describe_write_failure("/srv/my app", 1000, "0 1001 1\n1 100000 65536\n")
    acl = "u:100999:rwX,d:u:100999:rwX,u:1001:rwX,d:u:1001:rwX"
    assert message.endswith(f"Run on the host: setfacl -RP -m {acl} '/srv/my app'")


def test_operator_mapped_to_root_is_rejected_with_keep_id_fix():
    require_keep_id_mapping("0 0 4294967295\n")
    require_keep_id_mapping("0 1 1234\n1234 0 1\n1235 1235 64302\n")
    with pytest.raises(PrerequisiteError, match="CLIDE_USERNS=keep-id"):
        require_keep_id_mapping("0 1234 1\n1 100000 65536\n")
