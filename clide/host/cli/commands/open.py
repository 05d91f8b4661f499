import webbrowser

from clide.host.cli import address, box
from clide.host.cli.compose import Compose
from clide.host.cli.options import AsJson
from clide.util import console


def run_command(as_json: AsJson = False) -> None:
    """Open the box's terminal in the browser, and print its URL and login."""
    compose = Compose(box.require_running_box().project)
    address.print_address(compose, as_json)
    if not as_json and not webbrowser.open(address.get_url(compose)):
        console.print_message("No browser was found. Open that URL manually.")
