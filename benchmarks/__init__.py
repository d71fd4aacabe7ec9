"""The asv suite and the race against peers, on one set of workloads."""

import os
from pathlib import Path

CHECKOUT = Path(__file__).parents[1]
DATA_FOLDER = CHECKOUT / os.environ.get("FASTML_DATA", "../shared/data")
