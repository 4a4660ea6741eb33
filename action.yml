name: cuarch audit
description: Posts which GPUs a build runs on, and what it gained and lost, to the job summary.
inputs:
  path:
    description: The wheels, binaries or folders to audit, one path or pattern on each line.
    required: true
  baseline:
    description: An earlier build to compare with, if any.
  gpus:
    description: GPUs that the build must run on, separated by commas or lines, such as "8.0, RTX 4090".
  driver:
    description: The oldest driver that it must run on.
  manifest:
    description: A manifest to hold the build to.
  variant:
    description: The manifest's variant that was built.
  strict:
    description: Whether partial coverage of a GPU is an error.
    default: "false"
  package:
    description: >-
      What pip should install, such as the path of cuarch's wheel. By default the cuarch on PATH is used,
      and if there is none, this action's own source is built.
runs:
  using: composite
  steps:
    - name: Install cuarch
      shell: bash
      env:
        PACKAGE: ${{ inputs.package }}
      run: |
        if [ -z "$PACKAGE" ]; then
          command -v cuarch && exit
          "$GITHUB_ACTION_PATH/scripts/setup" build
        fi
        python3 -m venv "$RUNNER_TEMP/cuarch"
        "$RUNNER_TEMP/cuarch/bin/pip" install -q "${PACKAGE:-$GITHUB_ACTION_PATH}"
        # The program alone: the environment's python must not take over the job's later steps.
        mkdir -p "$RUNNER_TEMP/cuarch/path"
        ln -sf ../bin/cuarch "$RUNNER_TEMP/cuarch/path"
        echo "$RUNNER_TEMP/cuarch/path" >>"$GITHUB_PATH"
    - name: Audit and compare
      shell: bash
      env:
        INPUT_PATH: ${{ inputs.path }}
        INPUT_BASELINE: ${{ inputs.baseline }}
        INPUT_GPUS: ${{ inputs.gpus }}
        INPUT_DRIVER: ${{ inputs.driver }}
        INPUT_MANIFEST: ${{ inputs.manifest }}
        INPUT_VARIANT: ${{ inputs.variant }}
        INPUT_STRICT: ${{ inputs.strict }}
      run: '"$GITHUB_ACTION_PATH/scripts/job-summary"'
