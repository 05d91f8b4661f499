from typing import Annotated

import typer

from clide.host.cli import box, output
from clide.host.cli.compose import Compose
from clide.host.cli.options import AsJson
from clide.host.forward import server
from clide.lib.http.request_head import ForwardOrigin
from clide.util import console


def run_command(
    port: Annotated[int, typer.Argument(min=1, max=65535, help="The port in the box.")],
    host_port: Annotated[
        int | None,
        typer.Option(
            min=0, max=65535, help="The port on the host; 0 picks a free one. Default: PORT."
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Forward a web server's port from the box to the host, until Ctrl+C."""
    running_box = box.require_running_box()
    running_box.require_same_version()
    project = running_box.project
    listeners = server.create_listeners(port if host_port is None else host_port)
    site = ForwardOrigin.from_ports(Compose(project).name, port, listeners[0].getsockname()[1])
    console.print_message(f"Forwarding port {port} of the box. Ctrl+C stops it.")
    if as_json:
        output.print_json({"url": f"{site.origin}/"})
    else:
        print(f"{site.origin}/", flush=True)
    pump_command = ["clide-enter", "/usr/local/bin/clide-helper", "forward", str(port)]
    # Look the box up for each connection, so that forwarding survives a restart.
    server.serve_forever(
        listeners,
        site,
        lambda: box.require_running_box().build_exec_command(*pump_command, stdin=True),
    )
