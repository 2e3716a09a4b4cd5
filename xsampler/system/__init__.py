"""Files, optional imports and the call stack."""
