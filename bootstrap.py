"""Set up .venv in this checkout, then run the demo or the tests.

    python3 bootstrap.py demo [options of gibbsflow demo]
    python3 bootstrap.py test [options of pytest]

It needs only Python, and installs again only when pyproject.toml has changed. It has pip fetch uv,
which installs the rest several times as fast. Of pip's settings, uv is given `index-url` and no other.
"""

import ast
import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")

# What each task installs, and the module that it then runs.
TASKS = {
    "demo": (".", ["gibbsflow", "demo"]),
    "test": (".[test]", ["pytest", "-n", "2", "--dist", "worksteal"]),
}


def index_for_uv():
    """The package index that pip is set to use, if any, as the variable that uv reads."""
    listed = subprocess.check_output([PYTHON, "-m", "pip", "config", "list"], text=True)
    settings = dict(line.split("=", 1) for line in listed.splitlines())
    for section in (":env:", "install", "global"):
        if quoted := settings.get(f"{section}.index-url"):
            return {"UV_DEFAULT_INDEX": ast.literal_eval(quoted)}
    return {}


def install(task, requirement):
    stamp = VENV / f"installed-for-{task}"
    wanted = hashlib.sha256(os.fsencode(ROOT) + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    if PYTHON.exists() and stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing gibbsflow into {VENV}", file=sys.stderr)
    if not any(PYTHON.parent.glob("pip*")):
        venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
    subprocess.run([PYTHON, "-m", "pip", "install", "-qq", "--disable-pip-version-check", "uv"], check=True)
    uv = [PYTHON, "-m", "uv", "pip", "install", "--quiet", "--python", PYTHON, "--editable", requirement]
    subprocess.run(uv, cwd=ROOT, env=index_for_uv() | os.environ, check=True)
    stamp.write_text(wanted)


def main():
    if sys.version_info < (3, 11):  # noqa: UP036
        return f"gibbsflow needs Python 3.11 or later, and this is {sys.version.split()[0]}."
    if len(sys.argv) < 2 or sys.argv[1] not in TASKS:
        return __doc__
    task, *options = sys.argv[1:]
    requirement, module = TASKS[task]
    try:
        install(task, requirement)
    except subprocess.CalledProcessError:
        return "The installation failed, for the reason above. Fix that, and run this again."
    return subprocess.call([PYTHON, "-m", *module, *options], cwd=ROOT)


if __name__ == "__main__":
    sys.exit(main())
