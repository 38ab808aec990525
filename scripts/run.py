"""Set up .venv in this checkout, then run the demo or the tests. It needs only Python 3.11+.

python scripts/run.py demo
python scripts/run.py test [pytest's arguments, such as --browser]
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
PYTHON = PROGRAMS / "python"


def install(requirement: str) -> None:
    """Install unless this requirement was already installed from the same pyproject.toml."""
    receipt = ENVIRONMENT / f"installed{requirement.lstrip('.')}.toml"
    project = (ROOT / "pyproject.toml").read_bytes()
    if receipt.exists() and receipt.read_bytes() == project:
        return
    print(f"Installing casestore in {ENVIRONMENT} (once, a minute or two)...", flush=True)
    if not any(PROGRAMS.glob("pip*")):
        venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    command = [str(PYTHON), "-m", "pip", "install", "--quiet", "--editable", requirement]
    if subprocess.call(command, cwd=ROOT):
        sys.exit("The installation failed; pip's message is above.")
    receipt.write_bytes(project)


def main(arguments: "list[str]") -> int:
    if sys.version_info < (3, 11):  # noqa: UP036 (any Python may start this script)
        sys.exit(f"casestore needs Python 3.11 or later, and this is {sys.version.split()[0]}.")
    if arguments[:1] == ["demo"]:
        install(".")
        return subprocess.call([str(PROGRAMS / "casestore"), *arguments])
    if arguments[:1] == ["test"]:
        install(".[test]")
        # Two workers with a thread per core each would mostly wait for one another.
        os.environ.setdefault("OMP_NUM_THREADS", "1")
        return subprocess.call([str(PYTHON), "-m", "pytest", "-n", "2", *arguments[1:]], cwd=ROOT)
    sys.exit(__doc__)


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
