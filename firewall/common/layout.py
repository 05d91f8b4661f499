"""The uids, ports and addresses of the services. The Dockerfile creates the accounts."""

from clide.runtime import ports

RESOLVER_UID = 401
GATEWAY_UID = 402
PORTAL_UID = 403
AUDIT_UID = 404
CADDY_UID = 405
APPROVALS_UID = 406
CHAT_UID = 407
RELAY_UID = 408
TUNNEL_UID = 409
INSPECTOR_UID = 410
SERVICE_UIDS = range(RESOLVER_UID, INSPECTOR_UID + 1)
# The portal and the chat service, which forward an operator's decisions.
OPERATOR_GID = 400

# Above the ephemeral port range, and far from the ports of development servers.
DNS_PORT = 61053
GATEWAY_DNS_PORT = 61054
GATEWAY_PORTS = {"http": 61080, "tls": 61443, "inspect": 61444}
CHAT_PORT = ports.CHAT_GATEWAY_PORT
PORTAL_PORT = 7681

ENGINE_RESOLVER = "127.0.0.11"
# The resolver queries the engine from this address, so its flows never match a client's.
RESOLVER_SOURCE = "127.0.0.53"
# The gateway connects from this address, masqueraded. From the box's own address, conntrack could
# not distinguish its flow from a client's, and would misroute one of them.
GATEWAY_SOURCE = "169.254.61.1"
NFLOG_GROUP = 61
# In a query on the gateway's DNS port, in place of the address that a client chose.
EVERY_ADDRESS = "every"

# HAProxy sends `name:port` in a TLV of this type, in a PROXY protocol v2 header.
TARGET_FIELD = 0xE0
