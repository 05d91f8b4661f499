"""Builds the lab around a copy of the operator's box, runs every check, and removes the lab."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from docker import DockerClient

from clide.host.verify import interruption, sealing
from clide.host.verify.canaries import Canaries
from clide.host.verify.checks import INVARIANTS
from clide.host.verify.context import VerificationContext
from clide.host.verify.findings import Finding
from clide.host.verify.lab import Lab, ServerConfig, read_registries
from clide.host.verify.replica import Replica
from clide.host.verify.targets import Targets
from clide.host.verify.waiting import LabError
from clide.settings.model import Settings
from clide.settings.terminal_access import require_login


def verify_box(
    client: DockerClient,
    model: Any,
    values: Mapping[str, str],
    settings_directory: Path,
    scratch_directory: Path,
) -> list[tuple[str, Finding]]:
    """Return each finding with its invariant's title. The engine must see `scratch_directory`."""
    require_login(Settings.from_values(values))
    findings = []
    with interruption.defer_signals() as exit_if_signalled, ExitStack() as stack:
        directory = Path(
            stack.enter_context(TemporaryDirectory(prefix="verify-", dir=scratch_directory))
        )
        context = _create_context(
            stack, exit_if_signalled, client, model, values, settings_directory, directory
        )
        for title, checks in INVARIANTS.items():
            for finding in _run_invariant_checks(checks, context):
                exit_if_signalled()
                findings.append((title, finding))
    return findings


def _run_invariant_checks(
    checks: Callable[[VerificationContext], Iterator[Finding]], context: VerificationContext
) -> Iterator[Finding]:
    try:
        yield from checks(context)
    except LabError as error:
        yield Finding("The remaining checks run", "UNPROVEN", detail=error.last_line)


def _create_context(
    stack: ExitStack,
    exit_if_signalled: Callable[[], None],
    client: DockerClient,
    model: Any,
    values: Mapping[str, str],
    settings_directory: Path,
    directory: Path,
) -> VerificationContext:
    web, canaries = model["services"]["web"], Canaries(values)
    canary_values = canaries.build_settings()
    # The policy with the firewall on, so that the checks fail if it is off.
    settings = Settings.from_values(canary_values | {"CLIDE_FIREWALL": "1"})
    targets = Targets(
        settings.build_policy(read_registries(client, web["image"])), settings.list_accounts()
    )

    (directory / "lab").mkdir()
    host = ServerConfig(
        web["image"],
        "/code/clide/host/verify/lab_server/sites.py",
        python="/opt/clide/venv/bin/python",
        plan={"ports": targets.tls_ports},
    )
    lab = stack.enter_context(Lab(client, directory / "lab", host, targets.sites))
    exit_if_signalled()

    services = sealing.seal_services(model, canaries, settings_directory)
    box = Replica(lab, directory / "box", services, canary_values)
    control = Replica(lab, directory / "control", services, canary_values, CLIDE_FIREWALL="0")
    stack.callback(_run_functions_concurrently, box.remove_stack, control.remove_stack)
    _run_functions_concurrently(box.start, lambda: control.start("web"))
    exit_if_signalled()
    _run_functions_concurrently(box.wait_until_healthy, control.wait_until_healthy)
    return VerificationContext(lab, box, control, settings, canaries, targets, web)


def _run_functions_concurrently(*steps: Callable[[], None]) -> None:
    with ThreadPoolExecutor() as pool:
        for future in [pool.submit(step) for step in steps]:
            future.result()
