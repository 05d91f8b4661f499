from clide.host.cli import box


def run_command() -> None:
    """Kill all of the agent's processes, including shells. The box keeps running."""
    box.require_running_box().run_control_command("halt")
    print("All of the agent's processes have been killed.")
