"""How a server is set up. Importing this is cheap: it does not load torch."""

import ipaddress
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from platformdirs import user_data_path

from ..engine.cores import usable_cpus

MAX_BODY = 2**20
"""Bytes in a request body, a socket message or a spec file."""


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
