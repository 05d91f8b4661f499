"""The bot's Discord permissions, and their names for error messages."""

import discord

ROOM_MEMBER_PERMISSIONS = discord.Permissions(
    view_channel=True, send_messages=True, attach_files=True, read_message_history=True
)
BOT_PERMISSIONS = ROOM_MEMBER_PERMISSIONS | discord.Permissions(
    create_public_threads=True,
    send_messages_in_threads=True,
    manage_channels=True,
    manage_roles=True,
)
POST_PERMISSION_NAMES = "View Channels, Send Messages and Send Messages in Threads"
ROOM_PERMISSION_NAMES = "Manage Channels, Manage Roles and the rest that docs/chat.md lists"
