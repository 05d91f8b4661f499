"""HTTP server set-up and request checks that the portal and the relay share."""
