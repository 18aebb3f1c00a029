name: cugrade

on: [push, workflow_dispatch]

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    env:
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

      - name: Restore NVIDIA's compiler and libraries
        id: restored
        uses: actions/cache/restore@v5
        with:
          path: ${{ env.CUGRADE_CACHE_DIR }}
          key: cugrade-ubuntu-24.04-${{ hashFiles('submission/.github/install-cugrade/install.sh') }}
          restore-keys: cugrade-ubuntu-24.04-${{ hashFiles('submission/.github/install-cugrade/install.sh') }}-

      - name: Install cugrade
        run: |
          PATH=$RUNNER_TEMP/bin:$PATH bash submission/.github/install-cugrade/install.sh "$RUNNER_TEMP/bin"
          echo "$RUNNER_TEMP/bin" >>"$GITHUB_PATH"

      - name: Install what the assignment needs
        working-directory: submission
        run: cugrade equip --install-toolkit ${ASSIGNMENT:+--assignment "$ASSIGNMENT"}

      - name: Check the submission
        working-directory: submission
        run: cugrade check --format github ${ASSIGNMENT:+--assignment "$ASSIGNMENT"}

      # The check may fetch a library too. A saved cache cannot change, so it is named by what it holds.
      - name: List what was fetched
        id: fetched
        if: ${{ !cancelled() }}
        env:
          PREFIX: ${{ steps.restored.outputs.cache-primary-key }}
        run: |
          cd "$CUGRADE_CACHE_DIR" || exit 0
          echo "key=$PREFIX-$(printf '%s\n' cuda-*/lib/* built/*/bin/* | sha256sum | cut -c 1-16)" >>"$GITHUB_OUTPUT"

      - name: Save NVIDIA's compiler and libraries
        if: ${{ !cancelled() && steps.fetched.outputs.key && steps.fetched.outputs.key != steps.restored.outputs.cache-matched-key }}
        uses: actions/cache/save@v5
        with:
          path: ${{ env.CUGRADE_CACHE_DIR }}
          key: ${{ steps.fetched.outputs.key }}
