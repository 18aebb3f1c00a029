"""Grades the checkout with cugrade. Classroom 50 runs this for each submission."""

import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

CUGRADE_VERSION = "@VERSION@"
CUGRADE_URL = "@URL@"
ASSIGNMENT = Path(__file__).resolve().parent / "assignment"
FAULTS_FOUND = 1

# A file that the student committed must not stand in for a result.
for name in ("result.json", "release-body.md"):
    Path(name).unlink(missing_ok=True)

with tempfile.TemporaryDirectory() as folder:
    archive, cugrade = Path(folder, "cugrade.tar.gz"), Path(folder, "cugrade")
    urllib.request.urlretrieve(CUGRADE_URL, archive)
    subprocess.run(["tar", "-xzf", archive, "-C", folder], check=True)
    version = subprocess.check_output([cugrade, "--version"], text=True).strip()
    if version != f"cugrade {CUGRADE_VERSION}":
        sys.exit(f"{CUGRADE_URL} holds {version}, not cugrade {CUGRADE_VERSION}")
    command = [str(cugrade), "check", "--assignment", str(ASSIGNMENT)]
    command += ["--install-toolkit", "--format", "github"]
    command += ["--output", "classroom50=result.json"]
    command += ["--output", "markdown=release-body.md"]
    status = subprocess.run(command, check=False).returncode

# Classroom 50 records any status but 0 as an error of the grader, not as a score.
sys.exit(0 if status == FAULTS_FOUND else status)
