"""Makes ``python -m qlab`` the ``qlab`` command."""

from qlab.cli import main

main()
