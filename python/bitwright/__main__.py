"""The `bitwright` command."""

import os
import signal
import sys

from bitwright._load import native


def main() -> int:
    # Python's handlers would wait for the native program to return.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    # LiteRT and h5py import NumPy, whose OpenBLAS would start threads that only spin.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    return native.run_program([os.fsencode(argument) for argument in sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
