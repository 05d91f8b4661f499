"""Library for uid 0: configures and controls HAProxy, which checks requests and inserts keys."""
