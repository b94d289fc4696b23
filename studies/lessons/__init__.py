"""The studies of docs/lessons.md."""
