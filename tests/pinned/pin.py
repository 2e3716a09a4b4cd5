"""`python -m tests.pinned.pin` pins the plans that are new. It never rewrites a pin."""

import json

from tests.pinned import changes
from tests.pinned.streams import NAMES, PINS, observed, pinned

if __name__ == "__main__":
    with open(PINS, "a") as file:
        for name in sorted(set(NAMES) - set(pinned())):
            print(json.dumps({"name": name, **observed(name)}, separators=(",", ":")), file=file)
            print("pinned", name)
    pins = json.loads(changes.PINS.read_text())
    for name in sorted(changes.CHANGES.keys() - pins.keys()):
        state = changes.changed(name)
        pins[name] = {"checkpoint": state, "after it": changes.after(name, state)}
        print("pinned", name)
    changes.PINS.write_text(json.dumps(pins, indent=1) + "\n")
