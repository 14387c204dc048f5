# Benchmarks as root in a GPU image, with the image's own torch and Triton. It needs git, not gh.
name: Benchmarks in a container
on:
  push:
    branches: [main]
  pull_request:
    types: [opened, synchronize, reopened, ready_for_review]
  merge_group:

jobs:
  benchmarks:
    runs-on: [self-hosted, linux]
    container:
      image: YOUR-PYTORCH-IMAGE
      options: --gpus all
    permissions: { contents: write, pull-requests: write }
    steps:
      - uses: actions/checkout@v6
        with:
          ref: ${{ github.event.pull_request.head.sha }}
      - uses: OWNER/ORCHESTRATOR/ci/github@main
        with: { flags: --device cuda --affected }
