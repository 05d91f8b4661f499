"""File names in the gateway's configuration directory, which only it and root can read."""

CONFIG = "haproxy.cfg"
KEYS = "keys.map"
KEY_ENCODINGS = "key-encodings.list"
ORIGIN_CAS = "origin-cas.pem"
RELAY_CAS = "relay-cas.pem"
SIGNING_CA = "signer.pem"
LEAF_CERTIFICATES = "sites"
