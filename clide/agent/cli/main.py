"""Parses the command line with argparse, since the box has no Typer."""

import argparse
import json
import sys
from typing import NoReturn

from clide.lib.denials import listing
from clide.lib.denials.report import print_report
from clide.util import console, durations
from clide.util.errors import InvalidInputError, quote_text


def main() -> NoReturn:
    console.run_command_and_exit(lambda: _dispatch_command(sys.argv[1:]))


def _dispatch_command(arguments: list[str]) -> None:
    if arguments and arguments[0] not in ("blocked", "install", "post", "request", "-h", "--help"):
        raise InvalidInputError(
            "The box has only `clide blocked`, `clide install`, `clide post` and `clide request`,"
            f" not {quote_text(arguments[0])}. The operator runs the other commands on the host."
        )
    options = _build_parser().parse_args(arguments or ["--help"])
    if options.command == "request":
        from clide.agent.cli.request import request_access

        request_access(options.entry, options.reason, durations.parse_duration(options.wait))
    elif options.command == "install":
        from clide.agent.cli.install import run_install

        run_install(
            options.names,
            should_list=options.list,
            should_remove=options.remove,
            as_json=options.json,
        )
    elif options.command == "post":
        from clide.agent.cli.post import post_file, post_text

        post_text(options.text) if options.file is None else post_file(options.file)
        print("Posted.")
    elif options.json:
        print(json.dumps(listing.load_listing()))
    else:
        denials = listing.load_listing()
        print_report(denials, show_all=options.all)
        if any(row["entry"] for row in denials["blocked"]):
            print("Only the operator can allow. To ask: clide request ENTRY --reason 'why'")


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "clide",
        description="Install packages, list denials, request access, and post to the chat.",
    )
    commands = parser.add_subparsers(dest="command", required=True)
    blocked_parser = commands.add_parser(
        "blocked", help="List denied requests that are still not allowed."
    )
    blocked_parser.add_argument("--all", action="store_true", help="Show every row.")
    blocked_parser.add_argument("--json", action="store_true", help="Print JSON.")
    install_parser = commands.add_parser(
        "install", help="Install a toolchain, library, tool or database."
    )
    install_parser.add_argument(
        "names", nargs="*", metavar="NAME[@VERSION]", help="Such as libpq-dev or go@1.24."
    )
    install_parser.add_argument("--list", action="store_true", help="List what is installed.")
    install_parser.add_argument("--remove", action="store_true", help="Remove each NAME.")
    install_parser.add_argument("--json", action="store_true", help="Print JSON.")
    request_parser = commands.add_parser(
        "request", help="Request access to a host from the operator, and wait."
    )
    request_parser.add_argument(
        "entry",
        help="Such as example.com, db:5432, POST:example.com/v1/* or repo:github.com/me/app.",
    )
    request_parser.add_argument("--reason", required=True, help="What you need it for.")
    request_parser.add_argument(
        "--wait", default="1h", help="Stop waiting after this long, such as 90s."
    )
    post_parser = commands.add_parser(
        "post", help="Write to the chat or task that started this agent."
    )
    content_group = post_parser.add_mutually_exclusive_group(required=True)
    content_group.add_argument(
        "text", nargs="?", help="A message. Put -- before one that starts with -."
    )
    content_group.add_argument(
        "--file", metavar="PATH", help="A file in /workspace, of up to 50 MiB."
    )
    return parser
