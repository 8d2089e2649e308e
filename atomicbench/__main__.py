import os
import sys


def main() -> None:
    try:
        import signal

        signal.signal(signal.SIGTERM, signal.default_int_handler)
        _replace_closed_streams()
        from atomicbench import cli

        cli.main()
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(130)


def _replace_closed_streams() -> None:
    """After `2>&-`, the next file to be opened would get that number, and all that is printed."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            nowhere = open(os.devnull, mode)  # noqa: SIM115
            os.set_inheritable(nowhere.fileno(), True)
            setattr(sys, name, nowhere)


if __name__ == "__main__":
    main()
