name: flakelab
description: Finds flaky tests and proves why they flake.

inputs:
  command:
    description: run, hunt, stress, or merge to join the shards of either of those two
    default: hunt
  args:
    description: More arguments; for run, `--` and the test command. Quotes group words, and nothing is expanded.
    default: ""
  changed:
    description: With `true`, a hunt judges only what the pull request or push changes. It needs `fetch-depth` 0.
    default: "false"
  comment:
    description: With `true`, the report is kept in a comment on the pull request. It needs `pull-requests` write.
    default: "false"
  shard:
    description: K/N. The job then uploads its report, and leaves passing or failing to the job that merges.
    default: ""
  name:
    description: Tells apart the comments of several jobs, and the artifacts of several sharded runs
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
        CHANGED: ${{ inputs.changed }}
        COMMAND: ${{ inputs.command }}
        REPORTS: ${{ runner.temp }}/${{ inputs.name }}-reports
        SHARD: ${{ inputs.shard }}
      run: '"$GITHUB_ACTION_PATH/scripts/action" run'
    - if: ${{ !cancelled() && inputs.comment == 'true' }}
      name: Comment on the pull request
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        GITHUB_TOKEN: ${{ github.token }}
        NAME: ${{ inputs.name }}
      run: flakelab comment --name "$NAME"
    - if: inputs.shard != ''
      uses: actions/upload-artifact@v4
      with:
        name: ${{ inputs.name }}-shard-${{ steps.run.outputs.index }}
        path: ${{ runner.temp }}/${{ inputs.name }}-reports
        overwrite: true
