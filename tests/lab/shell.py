"""The shell interface that the lab's machines share."""

import subprocess

from clide.host.verify.box import Result


class Shell:
    """A subclass implements `run`, which returns a Result."""

    def require_output(self, command, **options):
        result = self.run(command, **options)
        assert result.succeeded, f"{command}\n{result.stdout}{result.stderr}"
        return result.stdout.strip()


def run_process(argv, stdin, **options):
    result = subprocess.run(
        argv, input=stdin, capture_output=True, text=True, check=False, **options
    )
    return Result(result.returncode, result.stdout, result.stderr)
