name: upload-artifact
description: Keeps an artifact as a folder. Like the real one, only v3 works on Enterprise Server.
inputs:
  name: { description: Of the artifact }
  path: { description: A folder }
  if-no-files-found: { description: Always ignored }
  overwrite: { description: Only later versions have it }
runs:
  using: composite
  steps:
    - shell: bash
      env:
        NAME: ${{ inputs.name }}
        FOLDER: ${{ inputs.path }}
        IS_AFTER_V3: ${{ inputs.overwrite }}
      run: |
        [ -z "$IS_AFTER_V3" ] || [ "$GITHUB_SERVER_URL" = https://github.com ]
        mkdir -p "$SERVICES/artifacts"
        [ ! -d "$FOLDER" ] || cp -rT "$FOLDER" "$SERVICES/artifacts/$NAME"
