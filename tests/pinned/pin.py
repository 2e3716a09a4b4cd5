"""`python -m tests.pinned.pin` pins the plans that are new. It never rewrites a pin."""

import json

from tests.pinned.streams import NAMES, PINS, observed, pinned

if __name__ == "__main__":
    with open(PINS, "a") as file:
        for name in sorted(set(NAMES) - set(pinned())):
            print(json.dumps({"name": name, **observed(name)}, separators=(",", ":")), file=file)
            print("pinned", name)
