# Compose has no conditions, so `web` extends one of these by whether CLIDE_NETWORKS is set.

services:
  box:
    extends: &dependencies
      {file: compose.dependencies.yaml, service: "${CLIDE_DEPENDENCIES:-shared}"}
    networks: [box]
  box-joined:
    extends: *dependencies
    networks: [box, joined]
