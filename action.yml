name: Check skills
description: Lint agent skills, and fail if a query that passed in the committed baseline now fails.

inputs:
  paths:
    description: Skills, or folders that hold skills, one on each line.
    default: .
  client:
    description: The clients, one on each line. Install an agent CLI in an earlier step, and set its key in `env`.
    default: offline
  arguments:
    description: More flags for `check`, separated by spaces, such as `--queries evals --max-trials 300 --shard 1/3`.
    default: ""
  python:
    description: The Python to install with, 3.11 or later.
    default: python3

outputs:
  results:
    description: The folder with result.json, junit.xml, lint.sarif and summary.md.
    value: ${{ steps.check.outputs.results }}

runs:
  using: composite
  steps:
    - name: Install optimize-description
      shell: bash
      env:
        PYTHON: ${{ inputs.python }}
        CLIENTS: ${{ inputs.client }}
      run: |
        venv="$RUNNER_TEMP/optimize-description-venv"
        "$PYTHON" -m venv "$venv"
        bin="$venv/bin"
        [ -d "$bin" ] || bin="$venv/Scripts"
        package="$GITHUB_ACTION_PATH"
        if grep -Eq '^local(:|$)' <<< "$CLIENTS"; then package+="[local]"; fi
        "$bin/python" -m pip install --quiet --constraint "$GITHUB_ACTION_PATH/requirements.lock" "$package"
        echo "$bin" >> "$GITHUB_PATH"
    - name: Check
      id: check
      shell: bash
      # Inputs arrive as variables, so that none is ever read as shell code.
      env:
        PATHS: ${{ inputs.paths }}
        CLIENTS: ${{ inputs.client }}
        ARGUMENTS: ${{ inputs.arguments }}
      run: |
        results="$(mktemp -d "$RUNNER_TEMP/skill-check.XXXXXX")"
        echo "results=$results" >> "$GITHUB_OUTPUT"
        words=(--json --annotations --junit "$results/junit.xml" --sarif "$results/lint.sarif" --markdown "$results/summary.md")
        set -f
        for word in $ARGUMENTS; do words+=("$word"); done
        IFS=$'\n'
        for client in $CLIENTS; do words+=(--client "$client"); done
        words+=(--)
        for path in $PATHS; do words+=("$path"); done
        code=0
        optimize-description check "${words[@]}" > "$results/result.json" || code=$?
        [ ! -f "$results/summary.md" ] || cat "$results/summary.md" >> "$GITHUB_STEP_SUMMARY"
        exit "$code"
