name: cuarch audit
description: Posts which GPUs a build runs on, and what a pull request makes it gain and lose, to the job summary.
inputs:
  path:
    description: The wheels, binaries, folders or lock files to audit, one path or pattern on each line. `**` is any depth.
  trace:
    description: The folder of a project to trace, such as ".". On a pull request, its base is traced too.
  check:
    description: Whether to run `cuarch check` on the manifest.
    default: "false"
  compile:
    description: Whether `trace` and `check` also compile what has changed. Toolkits and results are cached.
    default: "false"
  cuda:
    description: The toolkits to trace for, such as "11.8, 12.8".
  archs:
    description: The arch list to give the traced build.
  torch:
    description: The PyTorch version whose build files the trace uses.
  command:
    description: The build command to trace, for the shell.
  offline:
    description: Whether the trace leaves out what the build would download.
    default: "false"
  write:
    description: Folders that the traced build, or the command of `run`, may write to, one on each line.
  since:
    description: The commit to compare the trace, the check, or a lock file in `path`, with.
    default: ${{ github.event.pull_request.base.sha }}
  run:
    description: A command to try on pretend GPUs, for the shell, such as "pytest tests".
  sample:
    description: How many of each test function's parameter sets to run.
  shard:
    description: The part of the tests that this job runs, such as "2/4".
  baseline:
    description: An earlier build to compare with, if any.
  gpus:
    description: GPUs that the build must run on, separated by commas or lines, such as "8.0, RTX 4090".
  fleet:
    description: A file that lists the machines, each as a GPU with its driver.
  python-version:
    description: The Python to choose a lock file's wheels for.
  platform:
    description: The platform to choose a lock file's wheels for, such as "aarch64".
  extras:
    description: The extras of a lock file to include, separated by commas or lines.
  groups:
    description: The dependency groups of a lock file to include, separated by commas or lines.
  driver:
    description: The oldest driver that it must run on.
  manifest:
    description: A manifest to check, or to hold the build to.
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
    - name: Look for cuarch
      id: source
      shell: bash
      env:
        PACKAGE: ${{ inputs.package }}
      run: |
        if [ -n "$PACKAGE" ] || command -v cuarch; then exit; fi
        # What is built depends on the action's files, and on the system's libraries.
        cd "$GITHUB_ACTION_PATH"
        files=$(find CMakeLists.txt pyproject.toml cmake data python src /etc/os-release -xtype f | sort)
        echo "key=$(xargs sha256sum <<<"$files" | sha256sum | cut -c 1-32)" >>"$GITHUB_OUTPUT"
    - name: Cache cuarch's wheel
      if: steps.source.outputs.key
      uses: actions/cache@v4
      with:
        path: ~/.cache/cuarch/action
        key: cuarch-wheel-${{ runner.arch }}-${{ steps.source.outputs.key }}
    - name: Install cuarch
      shell: bash
      env:
        PACKAGE: ${{ inputs.package }}
      run: '"$GITHUB_ACTION_PATH/scripts/action-install"'
    - name: Cache the toolkits
      if: inputs.compile == 'true'
      uses: actions/cache@v4
      with:
        path: |
          ~/.cache/cuarch/toolkits
          ~/.cache/cuarch/headers
          ~/.cache/cuarch/compilers
          ~/.cache/cuarch/torch-*
        key: cuarch-toolkits-${{ runner.os }}-${{ runner.arch }}-${{ github.job }}-${{ strategy.job-index }}-${{ hashFiles('.github/workflows/*', '**/cuarch.toml') }}
    - name: Cache what was compiled
      if: inputs.compile == 'true'
      uses: actions/cache@v4
      with:
        path: ~/.cache/cuarch/compiled
        key: cuarch-compiled-${{ runner.os }}-${{ runner.arch }}-${{ github.job }}-${{ strategy.job-index }}-${{ github.sha }}
        restore-keys: cuarch-compiled-${{ runner.os }}-${{ runner.arch }}-${{ github.job }}-${{ strategy.job-index }}-
    - name: Trace, check, run, audit and compare
      shell: bash
      env:
        INPUT_PATH: ${{ inputs.path }}
        INPUT_TRACE: ${{ inputs.trace }}
        INPUT_CHECK: ${{ inputs.check }}
        INPUT_COMPILE: ${{ inputs.compile }}
        INPUT_CUDA: ${{ inputs.cuda }}
        INPUT_ARCHS: ${{ inputs.archs }}
        INPUT_TORCH: ${{ inputs.torch }}
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_OFFLINE: ${{ inputs.offline }}
        INPUT_WRITE: ${{ inputs.write }}
        INPUT_SINCE: ${{ inputs.since }}
        INPUT_RUN: ${{ inputs.run }}
        INPUT_SAMPLE: ${{ inputs.sample }}
        INPUT_SHARD: ${{ inputs.shard }}
        INPUT_BASELINE: ${{ inputs.baseline }}
        INPUT_GPUS: ${{ inputs.gpus }}
        INPUT_FLEET: ${{ inputs.fleet }}
        INPUT_PYTHON_VERSION: ${{ inputs.python-version }}
        INPUT_PLATFORM: ${{ inputs.platform }}
        INPUT_EXTRAS: ${{ inputs.extras }}
        INPUT_GROUPS: ${{ inputs.groups }}
        INPUT_DRIVER: ${{ inputs.driver }}
        INPUT_MANIFEST: ${{ inputs.manifest }}
        INPUT_VARIANT: ${{ inputs.variant }}
        INPUT_STRICT: ${{ inputs.strict }}
      run: '"$GITHUB_ACTION_PATH/scripts/job-summary"'
