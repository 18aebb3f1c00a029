"""Grades the checkout with cugrade. Classroom 50 runs this for each submission."""

import subprocess
import sys
import tempfile
from pathlib import Path

BUNDLE = Path(__file__).resolve().parent
FAULTS_FOUND = 1

# A file that the student committed must not stand in for a result.
for name in ("result.json", "release-body.md"):
    Path(name).unlink(missing_ok=True)

with tempfile.TemporaryDirectory() as folder:
    cugrade = str(Path(folder, "cugrade"))
    options = ["--assignment", str(BUNDLE / "assignment"), "--install-toolkit"]
    install = ["bash", str(BUNDLE / "install-cugrade" / "install.sh"), folder]
    for step in (install, [cugrade, "equip", *options]):
        status = subprocess.run(step, check=False).returncode
        if status != 0:
            sys.exit(status)
    command = [cugrade, "check", *options, "--format", "github"]
    command += ["--output", "classroom50=result.json"]
    command += ["--output", "markdown=release-body.md"]
    status = subprocess.run(command, check=False).returncode

# Classroom 50 records any status but 0 as an error of the grader, not as a score.
sys.exit(0 if status == FAULTS_FOUND else status)
