"""The chat service: runs agent turns for the chat platforms and the task API.

It runs as the user clide-chat, which alone can read the bot tokens. Untrusted inputs: platform
events, attachments, task bodies, and everything that a runner or `clide post` sends.
"""
