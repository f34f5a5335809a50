"""Disk space, claimed before HDF5 needs it: after a write that fails, HDF5 cannot close its file."""

import errno
import os
import shutil
from pathlib import Path
from typing import BinaryIO

from rlsim.contract.errors import InputError, RunError
from rlsim.contract.spaces import is_integer, leaves
from rlsim.storage.header import Header
from rlsim.storage.superblock import superblock_of

_AHEAD = 64 << 20


class DiskFull(RunError):
    """The disk, a quota or a limit on file size leaves no room."""


def free_bytes(path: Path) -> int:
    return shutil.disk_usage(path.parent).free


class DiskSpace:
    def __init__(self, path: Path, file: BinaryIO) -> None:
        self._path = path
        self._file = file
        self.tight = False  # little is left

    def require(self, size: int) -> int:
        """Make sure that the file can grow to `size` bytes. Returns how far beyond that it need not be asked again.

        Space is claimed well ahead, so that `tight` gives warning while there is still some.
        """
        held = os.fstat(self._file.fileno()).st_size
        ahead = min(16 * size, _AHEAD)
        if not self.tight and held < size + ahead // 2:
            try:
                self._grow(held, size + ahead - held)
                held = size + ahead
            except OSError:
                self.tight = True
        try:
            if held < size:
                self._grow(held, size - held)
        except OSError as error:
            raise DiskFull(f"There is no room for the recording to grow: {error.strerror}.") from None
        return max(0, held - size - ahead // 2)

    def _grow(self, held: int, more: int) -> None:
        if hasattr(os, "posix_fallocate"):  # also sees quotas, and keeps the space from other programs
            try:
                os.posix_fallocate(self._file.fileno(), held, more)
                return
            except OSError as error:
                if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                    raise
        if free_bytes(self._path) < more:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        self._file.truncate(held + more)

    def release(self) -> None:
        """Give back what the closed file did not use."""
        superblock = superblock_of(self._file)
        if not superblock.unclosed:
            self._file.truncate(superblock.size)


def require_disk(header: Header, steps_done: int, path: Path) -> None:
    """Refuse a budget that cannot fit. Continuous values and a bandit's rewards hardly compress; the rest does."""
    problem = header.problem
    spaces = [leaf for space in (problem.observations, problem.actions) for _, leaf, _ in leaves(space)]
    noisy_bytes = sum(4 * leaf.size for leaf in spaces if not is_integer(leaf))
    if problem.bandit and not problem.binary_rewards:
        noisy_bytes += 8
    steps = (header.budget.steps or header.budget.episodes or 0) - steps_done
    size = steps * header.runs * max(0.1, noisy_bytes)
    if header.keep == "steps" and size > (free := free_bytes(path)):
        raise InputError(
            f"The recording would take about {size / 1e6:,.0f} MB, and the disk has {free / 1e6:,.0f} MB free. "
            "Use fewer steps or runs, another disk, or `keep='summary'`."
        )
