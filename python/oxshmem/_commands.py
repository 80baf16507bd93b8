"""The package's commands, which are programs beside it."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn


def _become(name: str) -> NoReturn:
    # Python ignores these, and a program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(Path(__file__).with_name("bin") / name, [name, *sys.argv[1:]])


def oshrun() -> NoReturn:
    _become("oshrun")


def oshinfo() -> NoReturn:
    _become("oshinfo")


def oshtrace() -> NoReturn:
    _become("oshtrace")
