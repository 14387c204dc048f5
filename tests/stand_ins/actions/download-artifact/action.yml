name: download-artifact
description: Copies kept artifacts into one folder. Only v3 works on Enterprise Server.
inputs:
  name: { description: Of one artifact }
  path: { description: A folder }
  pattern: { description: Only versions after v3 have it }
  merge-multiple: { description: Always done }
runs:
  using: composite
  steps:
    - shell: bash
      env:
        NAME: ${{ inputs.name }}
        PATTERN: ${{ inputs.pattern }}
        FOLDER: ${{ inputs.path }}
      run: |
        [ -z "$PATTERN" ] || [ "$GITHUB_SERVER_URL" = https://github.com ]
        mkdir -p "$FOLDER"
        for artifact in "$SERVICES/artifacts/"${NAME:-$PATTERN}; do cp -rT "$artifact" "$FOLDER"; done
