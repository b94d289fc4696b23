# Trains jobs that differ only in seed and scalar settings together, on every core.
_target_: FusedLauncher
