"""Authentication: sessions, users, tokens, and the Host, Origin and CSRF checks."""
