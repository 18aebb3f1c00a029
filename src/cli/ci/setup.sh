#!/usr/bin/env bash
# Gradescope runs this once, as root, while it builds the image.
set -euo pipefail
root=${AUTOGRADER_ROOT:-/autograder}
cd "$root"
export CUGRADE_CACHE_DIR=$root/cugrade/cache

install -D -m 755 source/cugrade cugrade/cugrade
if ! cugrade/cugrade --version; then
    echo "This cugrade does not run on this image. Choose a newer base image, or make the zip" >&2
    echo "again with --cugrade-binary and a cugrade that was built on this image's system." >&2
    exit 1
fi

# Where the only sandbox is a separate user, this mode is what keeps student code out.
chmod 700 source
cugrade/cugrade equip --assignment source/assignment --install-toolkit

# An image that cannot grade must fail here, and not at the first submission.
status=0
if [[ -d source/assignment/solution ]]; then
    cugrade/cugrade check source/assignment/solution --assignment source/assignment --show-hidden || status=$?
elif [[ -d source/assignment/starter ]]; then
    cugrade/cugrade check source/assignment/starter --assignment source/assignment --show-hidden || status=$?
    # 1 means faults, which a starter has.
    status=$((status == 1 ? 0 : status))
fi
if ((status != 0)); then
    echo "This image does not grade the assignment's own code, as the report above shows. If a" >&2
    echo "package is missing, name it under build.tools in assignment.yaml, and make the zip again." >&2
    exit 1
fi
