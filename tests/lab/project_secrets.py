"""Saves a secret file in a box, and sends a prompt from there to the lab's model API."""

import json
import secrets
import shlex

from clide.lib.secret_files.placeholders import create_placeholder
from tests.lab import probes

PLACEHOLDER = create_placeholder("DB_PASSWORD")
ENV_FILE = "/workspace/.env"


def save_password(box, path=ENV_FILE):
    """Save a private file by rename, as an editor does, and return its new password."""
    password = f"prod-{secrets.token_hex(8)}"
    text = f"DB_PASSWORD={password}\nNODE_ENV=production\nPORT=3000\n"
    command = f"umask 077; mkdir -p $(dirname {path}); printf {shlex.quote(text)} > temp"
    assert box.run_as_agent(f"{command} && mv temp {path}").succeeded
    return password


def send_prompt(lab, box, text):
    """Return the response, and the bodies that reached the model API."""
    arrived = lab.record_arrivals()
    body = {"model": "claude", "max_tokens": 1, "messages": [{"role": "user", "content": text}]}
    response = probes.send_request(
        box,
        "https://api.anthropic.com/v1/messages",
        "x-api-key: $ANTHROPIC_API_KEY",
        method="POST",
        options=f"--json {shlex.quote(json.dumps(body))}",
    )
    return response, "".join(prompt["text"] for prompt in arrived("prompt", box))
