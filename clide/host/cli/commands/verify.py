import sys
from dataclasses import asdict

from clide.host.cli import output, projects
from clide.host.cli.options import AsJson
from clide.util import console
from clide.util.errors import ClideError, PrerequisiteError, escape_text

_CONTROL_LABELS = {True: "ok", False: "failed", None: "-"}


def run_command(as_json: AsJson = False) -> None:
    """Test the security invariants on a copy of this box, in an isolated network."""
    from clide.host.cli import boot_settings, docker_client
    from clide.host.cli.compose import Compose
    from clide.host.cli.prerequisites import engine_info
    from clide.host.verify import run, sealing
    from clide.host.verify.waiting import LabError

    project = projects.get_selected_project()
    if engine_info.detect_engine_kind().is_podman:
        raise PrerequisiteError(
            "Podman ignores the network options that isolate the lab, so nothing was tested. Run"
            " `clide doctor` here, or `clide verify` on Docker."
        )
    model = Compose(project).model
    web = model["services"]["web"]
    values = boot_settings.read_boot_settings(project, web)
    # Not /tmp, which an engine in a VM or a snap does not share.
    temp_parent = projects.create_private_directory(projects.get_config_directory())
    with docker_client.open_client() as client:
        for service in ("web", "caddy"):
            docker_client.require_image(client, model["services"][service]["image"])
        console.print_message(
            "Testing a copy of the box in an isolated lab. This takes about 30 seconds."
        )
        try:
            findings = run.verify_box(client, model, values, project.directory, temp_parent)
        except LabError as error:
            cause = escape_text(error.last_line.removeprefix("clide: "))
            raise ClideError(f"The copy did not start, so nothing was tested: {cause}") from None

    failure_count = sum(finding.is_failure for _, finding in findings)
    left_out = sealing.list_omitted_mounts(web, project.directory)
    if as_json:
        checks = [{"invariant": title, **asdict(finding)} for title, finding in findings]
        output.print_json(
            {"version": 1, "ok": not failure_count, "checks": checks, "left_out": left_out}
        )
    else:
        output.print_table(
            ["RESULT", "INVARIANT", "CHECK", "CONTROL", "DETAIL"],
            [
                (
                    finding.verdict,
                    title,
                    finding.check,
                    _CONTROL_LABELS[finding.control],
                    finding.detail,
                )
                for title, finding in findings
            ],
        )
        if left_out:
            console.print_message(
                f"Your mounts at {escape_text(', '.join(left_out))} were not in the copy."
            )
        check_count = len(findings)
        console.print_message(
            f"{failure_count} of {check_count} checks did not pass."
            if failure_count
            else "No check failed."
        )
    sys.exit(1 if failure_count else 0)
