# One run, split over four agents of one kind. The agents' python has the orchestrator.
# In a merge queue, build.message is GitHub's and may quote any commit of the pull request.
env:
  BENCHMARK_FLAGS: --device cuda --affected --cache ~/.cache/orchestrator

steps:
  - label: Benchmarks, shard %N of %t
    key: shards
    if: build.message !~ /\[skip benchmarks\]/i || build.merge_queue.base_commit != null
    parallelism: 4
    command: python -m orchestrator ci shard --flags="$$BENCHMARK_FLAGS"
    artifact_paths:
      - benchmark-results/benchmarks/shard-*
      - benchmark-results/benchmarks/explanations/**/*
    agents: { queue: gpu }

  # Also after a failed shard, to say why. A skipped build has nothing to download, and `finish`
  # itself names a shard that is missing. It needs no GPU.
  - label: Benchmarks
    if: build.message !~ /\[skip benchmarks\]/i || build.merge_queue.base_commit != null
    depends_on: shards
    allow_dependency_failure: true
    command:
      - buildkite-agent artifact download 'benchmark-results/benchmarks/shard-*' . || true
      - python -m orchestrator ci finish --flags="$$BENCHMARK_FLAGS"
    artifact_paths:
      - benchmark-results/benchmarks/report.html
      - benchmark-results/benchmarks/explanations/**/*
