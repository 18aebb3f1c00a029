#!/usr/bin/env bash
# Gradescope runs this once, as root, while it builds the image.
set -euo pipefail
root=${AUTOGRADER_ROOT:-/autograder}

if ! command -v g++ >/dev/null || ! python3 -m pip --version >/dev/null 2>&1; then
    apt-get update
    DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends g++ python3-pip
fi

install -D -m 755 "$root/source/cugrade" "$root/cugrade/cugrade"
if ! "$root/cugrade/cugrade" --version; then
    echo "This cugrade does not run on this image. Choose a newer base image, or make the zip" >&2
    echo "again with --cugrade-binary and a cugrade that was built on this image's system." >&2
    exit 1
fi

# Fetches NVIDIA's compiler into the image, and fails the build unless a known-good kernel runs.
CUGRADE_CACHE_DIR=$root/cugrade/cache "$root/cugrade/cugrade" doctor --install-toolkit
