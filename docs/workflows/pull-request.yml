# Checks the skills that a pull request can affect. It pays for no trial where nothing changed.
name: Skills

on: pull_request

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
      # Pin the client: a new version is a change, and every skill is then measured again.
      - run: npm install --global @anthropic-ai/claude-code@2.1.358
      - uses: OWNER/optimize-description@main
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        with:
          paths: skills
          client: claude-code:haiku
          arguments: --changed-since ${{ github.event.pull_request.base.sha }} --max-trials 400
