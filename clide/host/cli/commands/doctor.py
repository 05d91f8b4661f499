import sys

from clide.host.cli import output
from clide.host.cli.options import AsJson


def run_command(as_json: AsJson = False) -> None:
    """Check the engine, kernel, workspace, CA, port and DNS, and suggest fixes."""
    from clide.host.cli.doctor.runner import run_checks

    diagnoses = list(run_checks())
    has_failure = any(diagnosis.state == "FAIL" for diagnosis in diagnoses)
    if as_json:
        checks = [diagnosis._asdict() for diagnosis in diagnoses]
        output.print_json({"version": 1, "ok": not has_failure, "checks": checks})
    else:
        output.print_table(
            ["RESULT", "CHECK", "DETAIL"],
            [(item.state, item.check, item.detail) for item in diagnoses],
        )
    sys.exit(1 if has_failure else 0)
