"""A file system of its own, whose power can be cut. It needs root, for the loop device."""

import fcntl
import os
import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL, run
from tempfile import TemporaryDirectory

from servers import output

IMAGE_BYTES = 4 << 30
LOOP_MAJOR = 7
# From linux/ext4.h: stop at once, and write out neither data nor the journal.
EXT4_IOC_SHUTDOWN = 0x8004587D
EXT4_GOING_FLAGS_NOLOGFLUSH = 2


@dataclass
class Disk:
    image: Path
    root: Path

    def mount(self) -> None:
        output("mount", "--options=loop", self.image, self.root)

    def unmount(self) -> None:
        """Processes that were killed take a moment to let go of their files."""
        for _ in range(600):
            if run(["umount", self.root], stderr=DEVNULL, check=False).returncode == 0:
                return
            time.sleep(0.05)
        raise RuntimeError(f"{self.root} is still in use")

    def cut_power(self, pid: int) -> None:
        """Kills this process in the same instant, as a real cut would.

        It must not outlive the disk: ext4 can answer a sync that the shutdown interrupted with
        success, although the data is lost.
        """
        folder = os.open(self.root, os.O_RDONLY)
        try:
            # If the image were not mounted, this would stop the machine's own file system.
            device = os.fstat(folder).st_dev
            if os.major(device) != LOOP_MAJOR or device == self.root.parent.stat().st_dev:
                raise RuntimeError(f"{self.root} is not the image")
            os.kill(pid, 9)
            fcntl.ioctl(folder, EXT4_IOC_SHUTDOWN, struct.pack("I", EXT4_GOING_FLAGS_NOLOGFLUSH))
        finally:
            os.close(folder)


@contextmanager
def disk() -> Iterator[Disk]:
    with TemporaryDirectory() as name:
        made = Disk(Path(name) / "image", Path(name) / "root")
        # PostgreSQL runs as another user.
        Path(name).chmod(0o755)
        made.root.mkdir()
        made.image.touch()
        os.truncate(made.image, IMAGE_BYTES)
        output("mkfs.ext4", "-q", made.image)
        made.mount()
        try:
            yield made
        finally:
            if made.root.is_mount():
                made.unmount()
