"""`clide-oneshot`: the entry point of the temporary containers of doctor, backup and restore."""

import json
import sys

_USAGE = "Usage: clide-oneshot examine REQUEST_JSON | identity | restore STEP BACKUP_TIME [PATH...]"


def main() -> None:
    match sys.argv[1:]:
        case ["examine", request_json]:
            from entrypoint.oneshot import preflight

            print(json.dumps(preflight.run_checks(json.loads(request_json))))
        case ["identity"]:
            from entrypoint.oneshot import identity

            identity.main()
        case ["restore", step, backup_time, *arguments]:
            from entrypoint.oneshot.restore import steps

            steps.print_step_result(step, float(backup_time), *arguments)
        case _:
            sys.exit(_USAGE)
