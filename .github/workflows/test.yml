name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  backend:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        backend: [jax, tensorflow, torch]
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # The package is also installed from this clone.
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
      - run: make test-${{ matrix.backend }} test-package-${{ matrix.backend }}

  static:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
      - run: make lint docs test-triton
