# Hunts, in four shards, a suite that is meant to be steady. To use it in another project, replace `uses: ./` with
# this repository and a version, and install that project's tests.
name: Hunt

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  hunt:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: pip install pytest pytest-xdist
      - uses: ./
        with:
          shard: ${{ matrix.shard }}/${{ strategy.job-total }}
          args: --thorough --seed ${{ github.run_number }}
          working-directory: testdata/pytest/steady

  merge:
    needs: hunt
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: ./
        with:
          command: merge
          working-directory: testdata/pytest/steady
