"""How a server is set up. Importing this is cheap: it does not load torch."""

import ipaddress
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from platformdirs import user_data_path

MAX_BODY = 2**20
"""Bytes in a request body, a socket message or a spec file."""


def _quota(cgroup: Path) -> float | None:
    """A container's CPU quota, from version 2 of cgroups or else version 1."""
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        try:
            quota, period = map(int, " ".join((cgroup / f).read_text() for f in files).split())
        except (OSError, ValueError):  # No such file, or "max".
            continue
        if quota > 0:
            return quota / period
    return None


def usable_cpus(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """The cores that this process may really use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, int(min(cores or 1, _quota(cgroup) or float("inf"))))


def is_loopback(host: str) -> bool:
    """Whether the name or address `host` can only mean this machine."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


def _default_data_dir() -> Path:
    # As engine.data.data_folder, which cannot be imported without torch.
    return Path(os.environ.get("OPTIPLAY_DATA_DIR") or user_data_path("optiplay", appauthor=False))


@dataclass(frozen=True)
class Config:
    """The flags of `optiplay serve`."""

    host: str = "127.0.0.1"
    port: int = 8000
    data_dir: Path = field(default_factory=_default_data_dir)
    device: Literal["auto", "cpu", "cuda"] = "auto"
    workers: int = field(default_factory=lambda: min(usable_cpus(), 4))
    allow_host: Sequence[str] = ()
    root_path: str = ""
