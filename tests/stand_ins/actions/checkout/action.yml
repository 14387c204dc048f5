name: checkout
description: One commit deep, and owned by the runner's user while the job is root, as in a container.
inputs:
  ref: { description: The event's commit unless given }
runs:
  using: composite
  steps:
    - shell: bash
      env: { WANTED: "${{ inputs.ref || github.sha }}" }
      run: |
        git init --quiet .
        git remote add origin "$ORIGIN"
        git fetch --quiet --depth=1 origin "$WANTED"
        git checkout --quiet --detach FETCH_HEAD
        [ -z "$RUNNER_UID" ] || chown --recursive "$RUNNER_UID" .
