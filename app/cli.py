"""The `optiplay` command. Heavy imports wait until a subcommand needs them."""

import argparse
import io
import logging
import os
import sys
import tempfile
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path

from .config import Config

_DEVICES = ("auto", "cpu", "cuda")


def _whole(low: int, high: int) -> Callable[[str], int]:
    def convert(text: str) -> int:
        if not (text.isdecimal() and low <= int(text) <= high):
            raise argparse.ArgumentTypeError(f"expected a whole number from {low} to {high}")
        return int(text)

    return convert


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("optiplay", description="An optimizer playground.")
    parser.add_argument("--version", action="version", version=version("optiplay"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    # Abbreviations are off: a later flag would break a script that relied on one.
    serve = commands.add_parser("serve", help="serve the page and the API", allow_abbrev=False)
    serve.set_defaults(command=_serve)
    default, flag = Config(), serve.add_argument
    flag("--host", default=default.host, help="the address to listen on (%(default)s)")
    flag("--port", default=default.port, type=_whole(0, 65535), help="0 picks one (%(default)s)")
    flag("--data-dir", default=default.data_dir, type=Path, help="for stored runs (%(default)s)")
    flag("--device", default=default.device, choices=_DEVICES, help="for runs that name none")
    flag("--workers", default=default.workers, type=_whole(1, 256), help="processes (%(default)s)")
    flag(
        "--allow-host",
        action="append",
        default=[],
        metavar="NAME",
        help="accept this name as Host and Origin, as behind a proxy; may be repeated",
    )
    flag("--root-path", default="", metavar="PREFIX", help="a path prefix that the proxy keeps")

    run = commands.add_parser("run", help="run a spec without a server", allow_abbrev=False)
    run.set_defaults(command=_run)
    flag = run.add_argument
    flag("spec", metavar="SPEC", help="a JSON file, or - for standard input")
    flag("--device", choices=_DEVICES, help="overrides the spec's")
    flag(
        "-o",
        "--output",
        action="append",
        default=[],
        type=Path,
        metavar="FILE",
        help="write every row to a .csv, .json or standalone .html file; may be repeated",
    )
    return parser


def _place_kernel_cache(data_dir: Path) -> None:
    """Before numba is imported: if it cannot cache beside the code, send it to the data folder."""
    usual = Path(__file__).parents[1] / "engine" / "kernels" / "__pycache__"
    try:
        usual.mkdir(exist_ok=True)
        tempfile.TemporaryFile(dir=usual).close()
    except OSError:
        os.environ.setdefault("NUMBA_CACHE_DIR", str(data_dir.absolute() / "cache"))


def _serve(args: argparse.Namespace) -> None:
    flags = {name: getattr(args, name) for name in Config.__dataclass_fields__}
    config = Config(**flags)
    _place_kernel_cache(config.data_dir)
    logging.basicConfig(format="%(levelname)s: %(message)s")

    from ..engine.devices import DeviceError
    from .server import serve
    from .store import StoreError

    try:
        serve(config)
    except (DeviceError, StoreError) as error:
        sys.exit(f"optiplay: {error}")


def _run(args: argparse.Namespace) -> None:
    from .terminal import run_file

    run_file(args.spec, args.device, args.output)


def main(argv: Sequence[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A label may not fit the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    args = _parser().parse_args(argv)
    try:
        args.command(args)
    except KeyboardInterrupt:
        sys.exit(130)
