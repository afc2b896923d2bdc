"""`python -m pcdet`."""

from pcdet.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main())
