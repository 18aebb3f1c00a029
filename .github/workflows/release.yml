# Pushing the tag vVERSION publishes a binary, which students and the CI templates download.
name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
jobs:
  build:
    runs-on: ubuntu-latest
    # Its glibc 2.28 is the oldest that clusters still have.
    container: almalinux:8
    steps:
      - run: dnf install -y gcc gcc-c++ git gzip tar
      - uses: actions/checkout@v4
      - name: Build
        run: |
          curl --proto '=https' -sSf https://sh.rustup.rs | sh -s -- -y --profile minimal
          ~/.cargo/bin/cargo build --release --locked
          test "$(target/release/cugrade --version)" = "cugrade ${GITHUB_REF_NAME#v}"
          tar -czf cugrade-x86_64-linux.tar.gz LICENSE -C target/release cugrade
      - uses: actions/upload-artifact@v4
        with:
          name: binary
          path: cugrade-x86_64-linux.tar.gz
  publish:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: binary
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          sha256sum cugrade-x86_64-linux.tar.gz >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --generate-notes cugrade-x86_64-linux.tar.gz SHA256SUMS
