"""`python -m playbookc`"""

from playbookc.cli import main

main()
