"""Which seed each generator, op and transform gets. The values in `slots.json` were taken from release 0.2.0.

They are the seeds, not the pixels, so they hold on any version of the libraries.
"""

import json
from pathlib import Path

PINNED = json.loads(Path(__file__).with_suffix(".json").read_text())
