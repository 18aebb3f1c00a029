# Pushing the tag vVERSION publishes a wheel and a bare binary for each processor. Students can
# install the wheel, and `cugrade init --cugrade-release` pins a set-up to the binary.
name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
jobs:
  build:
    strategy:
      matrix:
        include:
          - { arch: x86_64, runner: ubuntu-24.04 }
          - { arch: aarch64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    # Its glibc 2.28 is the oldest that clusters still have.
    container: almalinux:8
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - run: dnf install -y gcc gcc-c++ git gzip tar python3.12-pip
      - uses: actions/checkout@v6
      - name: Build
        run: |
          curl --proto '=https' -sSf https://sh.rustup.rs | sh -s -- -y --profile minimal
          python3.12 -m venv /opt/tools
          /opt/tools/bin/pip install 'maturin>=1.9,<2'
          PATH=$HOME/.cargo/bin:$PATH /opt/tools/bin/maturin build --release --compatibility manylinux_2_28 --out dist
      - name: Install the wheel and run a kernel with it
        run: |
          /opt/tools/bin/pip install dist/*.whl
          test "$(/opt/tools/bin/cugrade --version)" = "cugrade ${GITHUB_REF_NAME#v}"
          /opt/tools/bin/cugrade doctor --install-toolkit
          tar -czf "dist/cugrade-$ARCH-linux.tar.gz" LICENSE -C /opt/tools/bin cugrade
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.arch }}
          path: dist
  publish:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          merge-multiple: true
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          sha256sum cugrade-* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --generate-notes cugrade-* SHA256SUMS
