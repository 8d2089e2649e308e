name: atomicbench
description: Fail a pull request that makes an atomics library wrong or slower.

inputs:
  backends:
    description: Your backend files, with commas between them.
    required: true
  include:
    description: Folders of headers, one on each line.
    default: ""
  against:
    description: The commit to build the baseline from. By default, what the pull request is merged into.
    default: ""
  fail-above:
    description: The slowdown that fails the gate.
    default: 10%
  command:
    description: >-
      sweep, inspect or check. auto is sweep, but for GPU code on a runner with no GPU it is check,
      on the model of one.
    default: auto
  options:
    description: Further options. Quotes group words, and nothing is expanded.
    default: ""
  extra:
    description: cuda12 or cuda13, which GPU code needs with or without a GPU.
    default: ""
  artifact:
    description: The name under which the run's JSON is kept.
    default: atomicbench

runs:
  using: composite
  steps:
    - name: Install atomicbench
      shell: bash
      env:
        EXTRA: ${{ inputs.extra }}
      run: |
        python3 -m venv --system-site-packages "$RUNNER_TEMP/atomicbench-venv"
        "$RUNNER_TEMP/atomicbench-venv/bin/pip" install --quiet "$GITHUB_ACTION_PATH${EXTRA:+[$EXTRA]}"
    - name: Run the gate
      shell: bash
      env:
        PYTHON: ${{ runner.temp }}/atomicbench-venv/bin/python
        BACKENDS: ${{ inputs.backends }}
        INCLUDE: ${{ inputs.include }}
        AGAINST: ${{ inputs.against }}
        BASE: ${{ github.event.pull_request.base.sha }}
        HEAD: ${{ github.event.pull_request.head.sha }}
        FAIL_ABOVE: ${{ inputs.fail-above }}
        COMMAND: ${{ inputs.command }}
        OPTIONS: ${{ inputs.options }}
      run: bash "$GITHUB_ACTION_PATH/action/gate.sh"
    - name: Keep the run
      if: ${{ !cancelled() }}
      uses: actions/upload-artifact@v6
      with:
        name: ${{ inputs.artifact }}
        path: ${{ runner.temp }}/atomicbench.json
        if-no-files-found: ignore
