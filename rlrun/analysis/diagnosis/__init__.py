"""Names what went wrong in a run, and what to try instead."""
