# One run, split over four runners of one kind.
name: Benchmarks in shards
on:
  push:
    branches: [main]
  pull_request:
    types: [opened, synchronize, reopened, ready_for_review]
  merge_group:

permissions:
  contents: read

env:
  BENCHMARK_FLAGS: --device cuda --affected --cache ~/.cache/orchestrator

jobs:
  shard:
    if: ${{ !github.event.pull_request.draft }}
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    runs-on: [self-hosted, linux]
    steps:
      - uses: actions/checkout@v6
        with:
          ref: ${{ github.event.pull_request.head.sha }}
      - uses: actions/setup-python@v6
        with: { python-version: "3.12" }
      - uses: OWNER/ORCHESTRATOR/ci/github@main
        with:
          step: shard
          shard: ${{ matrix.shard }}
          shards: ${{ strategy.job-total }}
          flags: ${{ env.BENCHMARK_FLAGS }}

  # Also after a failed shard, to say why. It only joins what they found, so it needs no GPU.
  finish:
    needs: shard
    if: ${{ !cancelled() && !github.event.pull_request.draft }}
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
          step: finish
          flags: ${{ env.BENCHMARK_FLAGS }}
