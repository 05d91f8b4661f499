"""One package per chat platform. Each exports `create_adapter(tokens)`."""
