"""`python -m casestore` is the `casestore` command."""

from casestore.cli import main

if __name__ == "__main__":
    main()
