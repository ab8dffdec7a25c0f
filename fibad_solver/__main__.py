"""`python -m fibad_solver` is the `fibad` command."""

from fibad_solver.cli.app import main

if __name__ == "__main__":
    main()
