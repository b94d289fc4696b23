"""From overrides and YAML to checked settings, and back from a stored run. Hydra stays here."""
