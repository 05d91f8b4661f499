"""The service accounts as which the host command runs programs in the box."""

AUDIT_USER = "clide-audit"
PORTAL_USER = "clide-portal"
RELAY_USER = "clide-relay"
