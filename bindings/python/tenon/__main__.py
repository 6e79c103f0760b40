"""The `tenon` command."""

import os
import signal
import sys
from typing import NoReturn

from tenon._paths import plugin_path, prefix


def main() -> NoReturn:
    # Python ignores this signal, and the command would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.environ["TENON_PLUGIN_PATH"] = plugin_path()
    os.execv(prefix() / "bin" / "tenon", ["tenon", *sys.argv[1:]])


if __name__ == "__main__":
    main()
