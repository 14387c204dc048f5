import sys

from orchestrator.cli.main import main

sys.exit(main(sys.argv[1:]))
