name: flakelab
description: Finds flaky tests and proves why they flake.

inputs:
  command:
    description: hunt, stress, or merge to join the shards of either
    default: hunt
  args:
    description: More arguments. Quotes group words, and nothing is expanded.
    default: ""
  shard:
    description: K/N. The job then uploads its report, and leaves passing or failing to the job that merges.
    default: ""
  name:
    description: Tells the artifacts of several sharded runs in one workflow apart
    default: flakelab
  package:
    description: What pip installs, such as the URL of a wheel. By default, this action's source is compiled.
    default: ""
  working-directory:
    description: Where the tests are run from
    default: .

outputs:
  status:
    description: flakelab's exit status
    value: ${{ steps.run.outputs.status }}

runs:
  using: composite
  steps:
    - name: Install flakelab
      shell: bash
      env:
        PACKAGE: ${{ inputs.package }}
      run: '"$GITHUB_ACTION_PATH/scripts/action" install'
    - if: inputs.command == 'merge'
      uses: actions/download-artifact@v4
      with:
        pattern: ${{ inputs.name }}-shard-*
        path: ${{ runner.temp }}/${{ inputs.name }}-reports
    - id: run
      name: Run flakelab
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        ARGS: ${{ inputs.args }}
        COMMAND: ${{ inputs.command }}
        REPORTS: ${{ runner.temp }}/${{ inputs.name }}-reports
        SHARD: ${{ inputs.shard }}
      run: '"$GITHUB_ACTION_PATH/scripts/action" run'
    - if: inputs.shard != ''
      uses: actions/upload-artifact@v4
      with:
        name: ${{ inputs.name }}-shard-${{ steps.run.outputs.index }}
        path: ${{ runner.temp }}/${{ inputs.name }}-reports
        overwrite: true
