name: setup-python
description: Puts the test's interpreter first on the PATH.
inputs:
  python-version: { description: There is only one }
runs:
  using: composite
  steps:
    - shell: bash
      run: echo "$PYTHON_FOLDER" >> "$GITHUB_PATH"
