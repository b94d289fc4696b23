"""What the operating system provides: processes, limits, locks and standard streams."""
