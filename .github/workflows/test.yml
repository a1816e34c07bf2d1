name: test

on: [push, pull_request]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    container: debian:12
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/cache@v4
        with:
          path: ~/.cache/ccache
          key: ccache-${{ github.sha }}
          restore-keys: ccache-
      - uses: astral-sh/ruff-action@v3
        with:
          args: --version
      - run: .ci/run

  sanitize:
    runs-on: ubuntu-latest
    container:
      image: debian:12
      # The fuzz targets run only in namespaces of their own.
      options: --cap-add SYS_ADMIN --security-opt apparmor=unconfined
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - run: scripts/sanitize
      - run: scripts/fuzz

  hosts:
    runs-on: ubuntu-latest
    container: debian:12
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: scripts/test-hosts
