"""The traces that `rlrun explain` shows. Every number on its pages is worked out here."""
