"""The speed benchmarks. Each part lists its `ROWS` and turns their records into `tables`."""
