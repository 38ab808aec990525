"""Give up the lease of a process that was killed.

Each lease has a keeper: a shell that shares its handles and sleeps on a pipe from its process.
Only if that pipe closes does the shell become Python and run `main`.
"""

import subprocess
import sys
from pathlib import Path

from casestore.db.embedded.lease import Lease
from casestore.db.embedded.system import Handle, python_command, python_environment

_SCRIPT = 'read -r line; exec "$@"'


class Keeper:
    def __init__(self, lease: Lease) -> None:
        descriptors = [handle.descriptor for handle in lease.handles]
        arguments = [str(lease.folder), str(int(lease.temporary)), *map(str, descriptors)]
        reader, self._lifeline = Handle.pipe()
        with reader:
            self._shell = subprocess.Popen(
                [
                    "/bin/sh",
                    "-c",
                    _SCRIPT,
                    "casestore-keeper",
                    *python_command("keeper"),
                    *arguments,
                ],
                cwd="/",
                env=python_environment(),
                pass_fds=descriptors,
                stdin=reader.descriptor,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )

    def dismiss(self) -> None:
        self._shell.kill()
        self._shell.wait()
        self._lifeline.close()

    def hand_over(self) -> None:
        """Leave the keeper to finish a release that was interrupted."""
        self._lifeline.close()


def main() -> None:
    folder, temporary, *numbers = sys.argv[1:]
    gate, shares, running = (Handle(int(number)) for number in numbers)
    Lease(Path(folder), gate, shares, running, temporary=temporary == "1").release()
