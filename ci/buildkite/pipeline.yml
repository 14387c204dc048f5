# Tests, benchmarks on a GPU, and benchmarks without one. The agents' python has the orchestrator.
# In a merge queue, build.message is GitHub's and may quote any commit of the pull request.
steps:
  - label: Tests
    if: build.message !~ /\[only benchmarks\]/i || build.merge_queue.base_commit != null
    command: python -m pytest

  - label: Benchmarks
    if: build.message !~ /\[skip benchmarks\]/i || build.merge_queue.base_commit != null
    command: python -m orchestrator ci --flags='--device cuda --affected --cache ~/.cache/orchestrator'
    artifact_paths: benchmark-results/benchmarks/**/*
    agents: { queue: gpu }

  - label: Benchmarks without a GPU
    if: build.message !~ /\[skip benchmarks\]/i || build.merge_queue.base_commit != null
    command: python -m orchestrator ci --name no-gpu --flags='--device cpu --threshold 3% --affected'
    artifact_paths: benchmark-results/no-gpu/**/*
