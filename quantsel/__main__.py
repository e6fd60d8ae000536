"""`python -m quantsel`."""

from quantsel.cli import main

if __name__ == "__main__":
    main()
