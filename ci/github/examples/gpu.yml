# Benchmarks on a GPU runner, beside the project's tests. Copy it to .github/workflows/.
name: Benchmarks
on:
  push:
    branches: [main]
  pull_request:
    types: [opened, synchronize, reopened, ready_for_review]
  merge_group:

permissions:
  contents: read

# A new push cancels its pull request's build. Builds of main are never cancelled.
concurrency:
  group: ${{ github.workflow }}-${{ github.event.pull_request.number || github.run_id }}
  cancel-in-progress: true

# With --affected, `plan` spares the GPU runner a change to documents alone.
env:
  BENCHMARK_FLAGS: --device cuda --affected --cache ~/.cache/orchestrator

jobs:
  plan:
    runs-on: ubuntu-latest
    outputs:
      benchmarks: ${{ steps.plan.outputs.benchmarks }}
      tests: ${{ steps.plan.outputs.tests }}
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with: { python-version: "3.12" }
      - id: plan
        uses: OWNER/ORCHESTRATOR/ci/github@main
        with:
          step: plan
          flags: ${{ env.BENCHMARK_FLAGS }}

  tests:
    needs: plan
    if: needs.plan.outputs.tests == 'true'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with: { python-version: "3.12" }
      - run: pip install . pytest && pytest

  benchmarks:
    needs: plan
    if: needs.plan.outputs.benchmarks == 'true'
    runs-on: [self-hosted, linux]
    permissions: { contents: write, pull-requests: write }
    steps:
      - uses: actions/checkout@v6
        with:
          ref: ${{ github.event.pull_request.head.sha }}
      - uses: actions/setup-python@v6
        with: { python-version: "3.12" }
      - uses: OWNER/ORCHESTRATOR/ci/github@main
        with:
          flags: ${{ env.BENCHMARK_FLAGS }}
