# For ordinary runners: import time, compile time, dispatch overhead, allocations and spills.
name: Benchmarks without a GPU
on:
  push:
    branches: [main]
  pull_request:
    types: [opened, synchronize, reopened, ready_for_review]
  merge_group:

jobs:
  benchmarks:
    runs-on: ubuntu-latest
    permissions: { contents: write, pull-requests: write }
    steps:
      - uses: actions/checkout@v6
        with:
          ref: ${{ github.event.pull_request.head.sha }}
      - uses: actions/setup-python@v6
        with: { python-version: "3.12" }
      - uses: OWNER/ORCHESTRATOR/ci/github@main
        with:
          name: no-gpu
          flags: --device cpu --target sm_90 --threshold 3% --affected
