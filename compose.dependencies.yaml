# `web` extends the one that CLIDE_DEPENDENCIES names.

services:
  shared:
    volumes: []
  separate:
    environment:
      CLIDE_DEPENDENCIES: separate
    volumes:
      - node-modules:/workspace/node_modules:nocopy
      - venv:/workspace/.venv:nocopy
