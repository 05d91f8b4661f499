"""The audit log: allowed traffic, denials, logins and policy changes."""
