import sys

from pgm_csa.cli import main

sys.exit(main())
