import sys

from shark.cli import main

sys.exit(main())
