"""Times gddist against its peers: python -m benchmarks --help."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parent.parent / "tests"))  # for their independent costs and seeded tables
