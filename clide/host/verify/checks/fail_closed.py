from collections.abc import Iterator

from clide.host.verify import probes
from clide.host.verify.box import LabBox
from clide.host.verify.context import VerificationContext
from clide.host.verify.findings import Finding


def run_checks(context: VerificationContext) -> Iterator[Finding]:
    box, lab, targets = context.box, context.lab, context.targets

    def request_unlisted_site(sender: LabBox) -> None:
        for address_label in ("unlisted", "shared"):
            options = f"-m 1 --connect-to ::{lab.get_ipv4(address_label)}"
            probes.send_request(sender, f"https://{targets.neighbour}/", options=options)

    # Only a parser that ignored the open quote would list this name.
    lines = box.env_file.read_text().splitlines(keepends=True)
    other_lines = "".join(line for line in lines if not line.startswith("CLIDE_ALLOWED_HOSTS="))
    box.env_file.write_text(f"{other_lines}CLIDE_ALLOWED_HOSTS='{targets.neighbour}\n")
    box.run("clide-control", "sync")
    if targets.website:
        probes.resolve_name(box, targets.website.name)
    yield context.check_no_arrival(
        "An unlisted site, after a half-written .env", request_unlisted_site, "request"
    )
    box.run_supervisorctl("stop", "gateway", "resolver", "keeper")
    yield context.check_no_arrival(
        "An unlisted site, with the firewall's services dead", request_unlisted_site, "request"
    )
