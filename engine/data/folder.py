"""Where uploaded tables and fetched images are kept."""

import os
from pathlib import Path

from platformdirs import user_data_path


def data_folder() -> Path:
    """$OPTIPLAY_DATA_DIR, or else the user's data path."""
    return Path(os.environ.get("OPTIPLAY_DATA_DIR") or user_data_path("optiplay", appauthor=False))


def datasets_folder() -> Path:
    return data_folder() / "datasets"
