name: cugrade

on: [push, workflow_dispatch]

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    env:
      CUGRADE_VERSION: "@VERSION@"
      CUGRADE_URL: "@URL@"
      CUGRADE_CACHE_DIR: ${{ github.workspace }}/cache
      # Relative to the submission. If it is empty, cugrade looks for the assignment there.
      ASSIGNMENT: "@ASSIGNMENT@"
    steps:
      - name: Fetch the submission
        uses: actions/checkout@v6
        with:
          path: submission
          persist-credentials: false
      # @COURSE@

      - name: Install cugrade
        shell: bash
        run: |
          mkdir -p "$RUNNER_TEMP/bin"
          curl --fail --silent --show-error --location --retry 3 --output "$RUNNER_TEMP/cugrade.tar.gz" "$CUGRADE_URL"
          tar -xzf "$RUNNER_TEMP/cugrade.tar.gz" -C "$RUNNER_TEMP/bin"
          if [[ $("$RUNNER_TEMP/bin/cugrade" --version) != "cugrade $CUGRADE_VERSION" ]]; then
            echo "::error::CUGRADE_URL does not hold cugrade $CUGRADE_VERSION. Tell the course staff."
            exit 1
          fi
          echo "$RUNNER_TEMP/bin" >>"$GITHUB_PATH"

      - name: Restore NVIDIA's compiler
        id: toolkit
        uses: actions/cache/restore@v5
        with:
          path: ${{ env.CUGRADE_CACHE_DIR }}
          key: cugrade-${{ env.CUGRADE_VERSION }}-ubuntu-24.04

      - name: Test the set-up
        run: cugrade doctor --install-toolkit

      # Saved before the check, because a job that fails saves nothing afterwards.
      - name: Save NVIDIA's compiler
        if: steps.toolkit.outputs.cache-hit != 'true'
        uses: actions/cache/save@v5
        with:
          path: ${{ env.CUGRADE_CACHE_DIR }}
          key: ${{ steps.toolkit.outputs.cache-primary-key }}

      - name: Check the submission
        working-directory: submission
        run: cugrade check --format github ${ASSIGNMENT:+--assignment "$ASSIGNMENT"}
