"""The loopback ports that code outside `firewall` uses. See `firewall.common.layout`."""

# Only the chat service's uid can connect to this listener of the gateway.
CHAT_GATEWAY_PORT = 61445
