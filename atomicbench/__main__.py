import sys


def main() -> None:
    try:
        import signal

        signal.signal(signal.SIGTERM, signal.default_int_handler)
        from atomicbench import cli

        cli.main()
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(130)


if __name__ == "__main__":
    main()
