"""A file system small enough to fill, and a PostgreSQL server of a test's own to put on it."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.support.needs import unavailable
from tests.support.server import free_port


@contextlib.contextmanager
def small_disk(megabytes):
    with tempfile.TemporaryDirectory() as folder:
        mount = ["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "tmpfs", folder]
        if os.geteuid() or subprocess.run(mount, capture_output=True).returncode:
            unavailable("needs the right to mount a tmpfs")
        try:
            yield Path(folder)
        finally:
            subprocess.run(["umount", "--lazy", folder], check=True)


def fill(disk):
    """Take every free byte, as another program might."""
    with contextlib.suppress(OSError), (disk / "filler").open("ab", buffering=0) as file:
        while True:
            file.write(bytes(2**20))


@contextlib.contextmanager
def postgres_on(disk):
    """Its tables are on the disk, and its write-ahead log is not. Gives the URL."""
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=""
    )
    if not found:
        unavailable("needs PostgreSQL's initdb")
    programs, port, data = Path(found).resolve().parent, free_port(), disk / "postgres"

    def run(program, *arguments):
        command = [programs / program, "-D", data, *arguments]
        subprocess.run(command, user="nobody", cwd="/", check=True, stdout=subprocess.DEVNULL)

    with tempfile.TemporaryDirectory() as outside:
        shutil.chown(outside, "nobody")
        run("initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "-N", "-X", f"{outside}/wal")
        options = f"-p {port} -k {outside} -c listen_addresses=127.0.0.1 -c fsync=off"
        run("pg_ctl", "start", "-o", options, "-l", f"{outside}/log")
        try:
            yield f"postgresql://postgres@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "stop", "-m", "immediate")
