"""Validates the settings, sets up the firewall, and executes the supervisor."""

import errno
import logging
import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NoReturn

from clide.ipc import sidecar_config
from clide.lib.portal_config import Login, PortalConfig
from clide.runtime import paths
from clide.settings.model import Settings
from clide.settings.service_configs import build_chat_config
from clide.util.config_json import encode_config
from clide.util.errors import (
    ClideError,
    ConflictError,
    InvalidInputError,
    PrerequisiteError,
    StorageError,
    quote_text,
)
from clide.util.logs import configure_logging
from entrypoint.common import files, listeners
from entrypoint.common.enter import forbid_new_privileges, raise_open_file_limit
from entrypoint.common.listeners import Descriptors, Feature
from entrypoint.provision import (
    agent,
    chat,
    dependencies,
    extra_mounts,
    firewall_setup,
    grants,
    hosted_relay,
    login,
    project_record,
    service_spec,
    services,
    settings_files,
    trust_store,
    workspace,
)
from entrypoint.provision.boot_failure import exit_with_error
from entrypoint.provision.plan import Plan, validate_settings
from entrypoint.provision.state import BootState
from entrypoint.provision.supervisor_config import render_supervisor_config
from firewall.common import layout
from firewall.netfilter import startup

BEHIND_CADDY = "--behind-caddy"
RESTARTED_BY_ENGINE = "--restarted-by-engine"

log = logging.getLogger(__name__)


def boot_container(options: list[str]) -> NoReturn:
    validate_invocation(options)
    remove_stale_run_files()
    require_complete_restore()
    snapshot = settings_files.SettingsFiles.read_files()
    values = snapshot.parse_values(os.environ)
    settings, active_grants = validate_settings(values), grants.read_grants()
    extra_cas = settings.clide_extra_ca and settings_files.read_extra_certificates(
        settings.clide_extra_ca
    )
    relay_ca = settings.clide_relay_ca
    relay_cas = relay_ca and settings_files.read_extra_certificates(relay_ca, "CLIDE_RELAY_CA")
    owner = workspace.validate_workspace(settings.project_dir, os.environ.get("HOST_HOME", ""))
    extra_mounts.prepare_mounts(settings.clide_mounts, owner, os.environ)
    dependencies.isolate_environments(owner, settings.clide_dependencies, os.environ)
    boot_state = BootState(
        owner.uid, owner.gid, dict(os.environ), snapshot.parse_values({}), time.time()
    )
    serves_tcp = BEHIND_CADDY not in options
    with ThreadPoolExecutor(1) as pool:
        # Both mostly wait for child processes.
        pending_record = pool.submit(project_record.load_project_record, owner, os.environ)
        prepare_certificates(boot_state, extra_cas, relay_cas, has_gateway=settings.clide_firewall)
    record = pending_record.result()
    boot_state.remotes, boot_state.ecosystems, boot_state.unrecorded_presets = record
    plan = Plan.from_settings(settings, active_grants, *record)
    settings = plan.settings

    if settings.clide_firewall:
        # Checked first, since a port in use on the host would hide the cause.
        startup.require_own_network()
    hosted_relay.prepare_relay(settings, behind_caddy=not serves_tcp)
    if settings.caddy_acme_ca:
        acme_cas = settings_files.read_extra_certificates(settings.caddy_acme_ca, "CADDY_ACME_CA")
        files.write_file(paths.ACME_CA, acme_cas)
    features = list_features(settings, serves_tcp=serves_tcp)
    if settings.clide_firewall:
        filter_features, boot_state.notes = firewall_setup.start_packet_filter(
            plan.policy, serves_tcp=serves_tcp
        )
        features |= filter_features
        firewall_setup.prepare_tunnel(settings)
    enabled_services = service_spec.select_enabled_services(services.WEB_SERVICES, features)
    descriptors = listeners.open_audit_pipe()
    descriptors |= service_spec.open_sockets(enabled_services, features)
    service_spec.create_directories(enabled_services, owner.uid)
    if settings.clide_firewall:
        firewall_setup.require_dns_redirect(descriptors)
        boot_state.gateway_descriptors = services.GATEWAY.assign_descriptors(descriptors)
        plan.write_gateway_config(boot_state)
    boot_state.save_state()
    applied = plan.to_applied_settings(values, snapshot.fingerprint)
    applied.save_state()
    applied.publish_outcome()
    if paths.has_sidecar():
        sidecar_config.mark_box_running()
    plan.write_policy()
    plan.write_agent_files(boot_state)
    trust_store.register_nss_module(owner, agent.get_home_directory(owner))
    plan.write_sidecar_config(boot_state)
    plan.write_status(boot_state)
    chat.write_fallback_config(build_chat_config(settings))
    chat.write_config(build_chat_config(settings))
    chat.activate_for_cleanup(settings.clide_chat_keep)
    prepare_terminal(settings, owner)
    log_startup_notes(settings, boot_state.notes + plan.notes)
    exec_supervisor(descriptors, features)


def prepare_certificates(
    boot_state: BootState, extra_cas: str, relay_cas: str, *, has_gateway: bool
) -> None:
    public_cas = trust_store.read_public_cas()
    if has_gateway:
        boot_state.origin_authorities = public_cas + extra_cas
        boot_state.relay_authorities = relay_cas
        extra_cas += firewall_setup.load_certificate_authority().read_certificate()
    boot_state.trust_variables = trust_store.install_cas(public_cas, extra_cas)


def list_features(settings: Settings, *, serves_tcp: bool) -> set[Feature]:
    conditions = {
        Feature.FIREWALL: settings.clide_firewall,
        Feature.NO_FIREWALL: not settings.clide_firewall,
        Feature.PROXY: settings.clide_firewall and settings.upstream_proxy,
        Feature.PORTAL_TCP: serves_tcp,
        Feature.RELAY: settings.clide_relay_serve,
        Feature.SIDECAR: paths.has_sidecar(),
    }
    return {feature for feature, is_enabled in conditions.items() if is_enabled}


def validate_invocation(options: list[str]) -> None:
    if unknown := [
        option for option in options if option not in (BEHIND_CADDY, RESTARTED_BY_ENGINE)
    ]:
        raise InvalidInputError(
            f"The box takes no command, but was given {quote_text(unknown[0])}."
            " Start it plainly, then run `docker compose exec web clide-enter COMMAND`."
        )
    if os.getuid() != 0:
        raise PrerequisiteError(
            "The container must start as uid 0 to configure iptables, but runs as uid"
            f" {os.getuid()}. Remove --user."
        )


def require_complete_restore() -> None:
    """A partial restore could lack a `!` grant, or the git watcher's record of the user's hooks."""
    if (paths.STATE / paths.RESTORE_MARKER_NAME).exists():
        raise ConflictError("A restore was interrupted. Run `clide restore` again.")


def remove_stale_run_files() -> None:
    os.umask(0o022)
    signal.signal(signal.SIGIO, lambda *_: None)  # See settings_files.is_open_for_writing.
    paths.RUN.parent.chmod(0o755)
    files.make_directory(paths.RUN)
    for stale_path in (
        paths.HEALTH,
        paths.LAST_REPORTED_HEALTH,
        paths.PENDING_RELOAD,
        paths.UNRECORDED_RELOAD,
        paths.STATUS,
        paths.SERVICES,
        paths.TRAFFIC,
        paths.PACKET_FILTER,
        paths.LEASES,
        paths.AGENT_ACCOUNT,
    ):
        stale_path.unlink(missing_ok=True)


def prepare_terminal(settings: Settings, owner: workspace.Owner) -> None:
    password = settings.ttyd_pass.get_secret_value()
    config = PortalConfig(
        login=None if settings.ttyd_no_auth else Login.from_password(settings.ttyd_user, password),
        base_path=settings.ttyd_base_path,
        hosts=settings.own_hosts,
        terminal_socket=str(paths.TERMINAL_SOCKET),
        agent_uid=owner.uid,
        state=str(paths.PORTAL_STATE),
        scratch=str(paths.PORTAL_SCRATCH),
        access=str(paths.ACCESS),
        changed_login=str(paths.CHANGED_LOGIN),
        session_seconds=settings.clide_session_lifetime,
        uploads=str(paths.UPLOADS),
        proxies=settings.clide_trusted_proxies,
        origins=settings.clide_trusted_origins,
    )
    paths.CHANGED_LOGIN.unlink(missing_ok=True)
    login.write_fallback_login()
    files.clear_directory(paths.PORTAL_SCRATCH)
    files.write_file(
        paths.PORTAL_CONFIG, encode_config(config), mode=0o640, group=layout.PORTAL_UID
    )


def log_startup_notes(settings: Settings, notes: list[str]) -> None:
    for note in notes:
        log.warning("%s", note)
    if settings.ttyd_no_auth:
        log.warning("The terminal has no login (TTYD_NO_AUTH).")
    if not settings.clide_firewall:
        log.warning("The firewall is off (CLIDE_FIREWALL=0).")
    log.info("The box is starting.")


def exec_supervisor(descriptors: Descriptors, features: set[Feature]) -> NoReturn:
    files.write_file(paths.SUPERVISOR_CONFIG, render_supervisor_config(descriptors, features))
    for fd in descriptors.values():
        os.set_inheritable(fd, True)
    raise_open_file_limit()
    forbid_new_privileges()
    descriptor_arguments = [f"{name}={fd}" for name, fd in descriptors.items()]
    # Every service inherits the supervisor's environment, so it gets none of the container's.
    environment = {"LANG": "C.UTF-8", "PATH": "/usr/local/bin:/usr/bin:/usr/sbin"}
    os.execve(
        sys.executable,
        [sys.executable, "-I", "-m", "entrypoint.supervisor", *descriptor_arguments],
        environment,
    )


def main(options: list[str]) -> NoReturn:
    is_restarted = RESTARTED_BY_ENGINE in options
    try:
        boot_container(options)
    except ClideError as error:
        exit_with_error(error, restarted_by_engine=is_restarted)
    except OSError as error:
        fix = "Give the container the mounts and capabilities that compose.yaml lists."
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            fix = "Free some space on the disk that holds Docker's volumes."
        exit_with_error(
            StorageError(f"The box cannot set itself up ({error}). {fix}"),
            restarted_by_engine=is_restarted,
        )


if __name__ == "__main__":
    configure_logging("boot")
    main(sys.argv[1:])
