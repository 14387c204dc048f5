name: checkout
description: Clones as the real one does. The runner's user owns it while the job is root, as in a container.
inputs:
  ref: { description: The event's commit unless given }
  lfs: { description: Whether to download Git LFS files }
  submodules: { description: true or recursive }
  sparse-checkout: { description: The folders to check out }
  filter: { description: Makes a partial clone }
  fetch-depth: { description: 0 for all of the history }
runs:
  using: composite
  steps:
    - shell: bash
      env:
        INPUT_REF: ${{ inputs.ref || github.sha }}
        INPUT_LFS: ${{ inputs.lfs }}
        INPUT_SUBMODULES: ${{ inputs.submodules }}
        INPUT_SPARSE: ${{ inputs.sparse-checkout }}
        INPUT_FILTER: ${{ inputs.filter }}
        INPUT_DEPTH: ${{ inputs.fetch-depth }}
      run: |
        bash "$GITHUB_ACTION_PATH/checkout.sh"
        [ -z "$RUNNER_UID" ] || chown --recursive "$RUNNER_UID" .
