import os
import sys


def main() -> None:
    try:
        import signal

        signal.signal(signal.SIGTERM, signal.default_int_handler)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
            signal.signal(signal.SIGHUP, _hang_up)
        _replace_closed_streams()
        from atomicbench import cli

        cli.main()
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(130)


def _hang_up(number: int, _frame: object) -> None:
    """End as on Ctrl-C, which saves the run and removes its temporary files."""
    import signal
    import stat

    signal.signal(number, signal.SIG_IGN)  # a closing terminal and its shell each send one
    for descriptor in (1, 2):
        if stat.S_ISCHR(os.fstat(descriptor).st_mode):  # writing to that terminal would now fail
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    raise KeyboardInterrupt


def _replace_closed_streams() -> None:
    """After `2>&-`, the next file to be opened would get that number, and all that is printed."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            nowhere = open(os.devnull, mode)  # noqa: SIM115
            os.set_inheritable(nowhere.fileno(), True)
            setattr(sys, name, nowhere)


if __name__ == "__main__":
    main()
