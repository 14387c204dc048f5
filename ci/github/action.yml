name: Benchmarks
description: Publishes main's benchmarks to a history, and judges pull requests against it.

inputs:
  step:
    description: run, shard, finish, plan or comment
    default: run
  flags:
    description: Flags for run and ab, such as --group latency --threshold 3%
    default: ""
  name:
    description: Names this set-up's history, comment and artifacts
    default: benchmarks
  history-branch:
    description: The branch that holds the history (benchmark-history unless given)
    default: ""
  history-folder:
    description: A folder that holds the history instead
    default: ""
  main-branch:
    description: The branch that publishes (the repository's default branch unless given)
    default: ""
  shard:
    description: For the shard step, which part this is, from 1
    default: ""
  shards:
    description: For the shard step, how many parts there are
    default: ""
  python:
    description: The interpreter that has the project's dependencies
    default: python
  install:
    description: Whether to install the orchestrator there. An installed torch or Triton stays.
    default: "true"
  token:
    description: For the comment. The benchmarks do not inherit it.
    default: ${{ github.token }}

outputs:
  benchmarks:
    description: From the plan step, whether benchmarks should run
    value: ${{ steps.ci.outputs.benchmarks }}
  tests:
    description: From the plan step, whether tests should run
    value: ${{ steps.ci.outputs.tests }}

# Values reach a script only through its environment, so none of them is ever read as shell.
runs:
  using: composite
  steps:
    - id: install
      if: inputs.install == 'true'
      shell: bash
      env:
        PYTHON: ${{ inputs.python }}
        STEP: ${{ inputs.step }}
      run: |
        case $STEP in
          plan | comment) light=(--light) ;;
          *) light=() ;;
        esac
        "$PYTHON" "$GITHUB_ACTION_PATH/install.py" "${light[@]}"

    # Enterprise Server takes only v3 of the artifact actions, and github.com fails any job that so
    # much as names v3. A server that lacks v7 altogether needs the action in enterprise-server/.
    - id: artifacts
      if: inputs.step != 'plan' && inputs.step != 'comment'
      shell: bash
      run: |
        case $GITHUB_SERVER_URL in
          https://github.com | https://*.ghe.com) echo supported=true >> "$GITHUB_OUTPUT" ;;
          *) echo "On GitHub Enterprise Server, the workflow must move benchmark-results/ itself." ;;
        esac

    - if: inputs.step == 'finish' && steps.artifacts.outputs.supported == 'true'
      uses: actions/download-artifact@v7
      with:
        pattern: ${{ inputs.name }}.shard-*
        merge-multiple: true
        path: benchmark-results/${{ inputs.name }}

    - id: ci
      shell: bash
      env:
        PYTHON: ${{ inputs.python }}
        STEP: ${{ inputs.step }}
        FLAGS: ${{ inputs.flags }}
        SET_NAME: ${{ inputs.name }}
        HISTORY_BRANCH: ${{ inputs.history-branch }}
        HISTORY_FOLDER: ${{ inputs.history-folder }}
        MAIN_BRANCH: ${{ inputs.main-branch }}
        SHARD: ${{ inputs.shard }}
        SHARDS: ${{ inputs.shards }}
        GH_TOKEN: ${{ inputs.token }}
        GH_REPO: ${{ github.repository }}
      run: >-
        exec "$PYTHON" -m orchestrator ci "$STEP" --flags="$FLAGS" --name="$SET_NAME"
        ${HISTORY_BRANCH:+--history-branch="$HISTORY_BRANCH"}
        ${HISTORY_FOLDER:+--history-folder="$HISTORY_FOLDER"}
        ${MAIN_BRANCH:+--main-branch="$MAIN_BRANCH"}
        ${SHARD:+--shard="$SHARD/$SHARDS"}

    - if: ${{ !cancelled() && steps.artifacts.outputs.supported == 'true' }}
      uses: actions/upload-artifact@v7
      with:
        name: ${{ inputs.name }}${{ inputs.shard && format('.shard-{0}', inputs.shard) }}
        path: benchmark-results/${{ inputs.name }}
        if-no-files-found: ignore
        overwrite: true
