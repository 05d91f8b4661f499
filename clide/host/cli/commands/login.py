import getpass
import sys
from pathlib import Path
from typing import Annotated

import typer

from clide.catalog.providers import load_providers
from clide.host.cli import env_file, key_store, live_settings, output, projects, subscriptions
from clide.host.cli.options import AsJson
from clide.policy import joined_relay
from clide.settings import keys
from clide.util import console
from clide.util.errors import InvalidInputError, escape_text

# Typer would repeat an extra argument in its error, and that may be a key.
CONTEXT_SETTINGS = {"allow_extra_args": True}
_RELAY = "relay"


def _list_provider_names() -> list[str]:
    names = {
        name
        for provider_id, descriptor in load_providers().items()
        for name in (provider_id, *descriptor.clients)
    }
    return sorted({*names, _RELAY})


def run_command(
    context: typer.Context,
    provider: Annotated[
        str,
        typer.Argument(help=", ".join(_list_provider_names()), autocompletion=_list_provider_names),
    ],
    key: Annotated[
        bool, typer.Option("--key", help="Enter an API key instead of logging in.")
    ] = False,
    here: Annotated[bool, typer.Option("--here", help="Save it for this project only.")] = False,
    as_json: AsJson = False,
) -> None:
    """Save a provider's credentials. A key is read without echo, or from stdin."""
    if context.args or provider.lower() not in _list_provider_names():
        raise InvalidInputError(
            f"Specify exactly one of {', '.join(_list_provider_names())}. A key never goes on the"
            " command line, where other users can see it."
        )
    if provider.lower() == _RELAY:
        _log_in_to_relay(as_json)
        return
    provider = keys.parse_provider(provider)
    is_interactive = sys.stdin.isatty() and not key
    if is_interactive and provider == "openai":
        raise typer.Exit(subscriptions.log_in_to_chatgpt())
    if is_interactive and provider == "anthropic":
        subscriptions.create_claude_token()
    project = (
        projects.get_selected_project()
        if here
        else projects.get_explicit_project()
        or projects.find_enclosing_project(projects.get_current_directory())
    )
    gh_token = subscriptions.offer_gh_token() if is_interactive and provider == "github" else None
    secret = gh_token or _read_secret(load_providers()[provider].title)
    name = _get_setting_name(provider, secret)
    _print_saved_key(name, key_store.store_key(name, secret, project, shared=not here), as_json)
    key_store.warn_if_key_unused(provider, name, project)


def _log_in_to_relay(as_json: bool) -> None:
    """The token identifies one box, so it is never shared."""
    project = projects.get_selected_project()
    file = key_store.store_key(
        joined_relay.TOKEN_VARIABLE, _read_secret(_RELAY), project, shared=False
    )
    _print_saved_key(joined_relay.TOKEN_VARIABLE, file, as_json)
    if not live_settings.parse_settings(env_file.read_content(file)).clide_relay:
        console.print_message(
            f"{joined_relay.TOKEN_VARIABLE} is not used until you add CLIDE_RELAY=URL to that file."
        )


def _print_saved_key(name: str, file: Path, as_json: bool) -> None:
    if as_json:
        output.print_json({"key": name, "file": str(file)})
    else:
        print(f"{name} is saved in {escape_text(str(file))}.")


def _read_secret(title: str) -> str:
    prompt = f"Paste the {title} key or token (it is not shown): "
    secret = (getpass.getpass(prompt) if sys.stdin.isatty() else sys.stdin.read()).strip()
    if not secret:
        raise InvalidInputError(
            "No key was given, so nothing has changed. Paste one, or pipe it in."
        )
    return secret


def _get_setting_name(provider: str, secret: str) -> str:
    """If a provider has two kinds of key, each has the same prefix as its placeholder."""
    placeholders = load_providers()[provider].placeholders
    matching_names = (
        name for name, placeholder in placeholders.items() if secret.startswith(placeholder[:10])
    )
    return next(matching_names, list(placeholders)[-1])
