# Two shards on GitHub Enterprise Server, where the workflow moves the artifacts itself.
# Without shards, keep only the last job, less its `needs`, its download and `step: finish`.
name: Benchmarks on Enterprise Server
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
        shard: [1, 2]
    runs-on: [self-hosted, linux]
    steps:
      - uses: actions/checkout@v4
        with:
          ref: ${{ github.event.pull_request.head.sha }}
      - uses: OWNER/ORCHESTRATOR/ci/github/enterprise-server@main
        with:
          step: shard
          shard: ${{ matrix.shard }}
          shards: ${{ strategy.job-total }}
          flags: ${{ env.BENCHMARK_FLAGS }}
      # In v3, uploads under one name go into one artifact.
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v3-node20
        with: { name: benchmarks.shards, path: benchmark-results/benchmarks }

  # This job needs no GPU.
  finish:
    needs: shard
    if: ${{ !cancelled() && !github.event.pull_request.draft }}
    runs-on: [self-hosted, linux]
    permissions: { contents: write, pull-requests: write }
    steps:
      - uses: actions/checkout@v4
        with:
          ref: ${{ github.event.pull_request.head.sha }}
      # A skipped build leaves no artifact. If one was lost, the next step says so.
      - uses: actions/download-artifact@v3-node20
        continue-on-error: true
        with: { name: benchmarks.shards, path: benchmark-results/benchmarks }
      - uses: OWNER/ORCHESTRATOR/ci/github/enterprise-server@main
        with:
          step: finish
          flags: ${{ env.BENCHMARK_FLAGS }}
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v3-node20
        with: { name: benchmarks, path: benchmark-results/benchmarks }
