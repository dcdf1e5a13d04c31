# Measures every skill again on the newest client, in three shards, since a model can change behind its name.
name: Skills, weekly

on:
  schedule:
    - cron: "17 5 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  measure:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3]
    steps:
      - uses: actions/checkout@v5
      - run: npm install --global @anthropic-ai/claude-code
      - id: check
        uses: OWNER/optimize-description@main
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        with:
          paths: skills
          client: claude-code:haiku
          arguments: --fresh --shard ${{ matrix.shard }}/3 --max-cost 10
      - if: always()
        uses: actions/upload-artifact@v5
        with:
          name: shard-${{ matrix.shard }}
          path: ${{ steps.check.outputs.results }}

  merge:
    needs: measure
    if: always()
    runs-on: ubuntu-latest
    steps:
      - uses: actions/download-artifact@v6
        with:
          path: shards
      - run: pipx install git+https://github.com/OWNER/optimize-description
      - run: optimize-description report shards --markdown "$GITHUB_STEP_SUMMARY"
