# It only tests: it has no secret, cannot write, and publishes nothing.
name: test

on:
  pull_request:
  push:
    branches: [main]
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
          # A slow test builds the released version from the history.
          fetch-depth: 0
      - if: github.event_name == 'pull_request' || github.event_name == 'push'
        run: scripts/test
      - if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
        run: scripts/test --slow
