"""The `/acl` command."""

from datetime import UTC, datetime

from clide.catalog.chat_platforms import PLATFORMS
from clide.services.chat.bridge import parsing
from clide.services.chat.bridge.context import BridgeContext, CommandRequest
from clide.services.chat.bridge.markdown import format_inline_code
from clide.services.chat.platform import Principal
from clide.util.errors import InvalidInputError, NotFoundError


async def handle_acl_command(context: BridgeContext, request: CommandRequest) -> str:
    request.require_owner("/acl")
    action, platform, store = request.arguments["action"].lower(), context.platform, context.store
    if action == "list":
        return _format_acl(context)
    if action not in ("add", "remove"):
        raise InvalidInputError(
            f"Invalid `/acl` action {format_inline_code(action)}. Use add, remove or list."
        )
    user_input = request.arguments.get("who", "")
    principals = parsing.parse_principals(
        user_input, request.channel, PLATFORMS[platform.name], platform.parse_mention
    )
    if action == "add":
        await store.add_acl_entries(principals, request.sender.id)
    elif unlisted := [principal for principal in principals if principal not in store.acl]:
        raise NotFoundError(
            f"`{_format_principal(unlisted[0])}` is not listed, so nothing changed. See `/acl"
            " list`."
        )
    else:
        await store.remove_acl_entries(principals)
    verdict = "added" if action == "add" else "removed"
    for principal in principals:
        context.audit_logger.record_event(
            "chat", verdict, request.sender, reason=_format_principal(principal)
        )
    entries = (format_inline_code(_format_principal(principal)) for principal in principals)
    lines = [f"{verdict.title()} {', '.join(entries)}."]
    if action == "add" and any(principal.kind == "channel" for principal in principals):
        lines.append("Anyone who can post in a listed channel can now control the agent.")
    if unsynced_rooms := await context.access.sync_rooms():
        names = ", ".join(format_inline_code(room.name) for room in unsynced_rooms)
        lines.append(
            f"The members of {names} could not be changed yet. Until they are, the bot accepts"
            " only owners and ACL entries there."
        )
    return "\n".join(lines)


def _format_acl(context: BridgeContext) -> str:
    owners = ", ".join(
        format_inline_code(f"user:{owner}") for owner in sorted(context.access.get_owner_ids())
    )
    entries = [
        f"{format_inline_code(_format_principal(principal))}, added by"
        f" {format_inline_code(f'user:{entry.added_by}')} on"
        f" {datetime.fromtimestamp(entry.added_time, UTC):%Y-%m-%d at %H:%M} UTC"
        for principal, entry in context.store.acl.items()
    ]
    return "\n".join([f"Owners: {owners}", *(entries or ["Nobody else is listed."])])


def _format_principal(principal: Principal) -> str:
    return f"{principal.kind}:{principal.id}"
