"""The measurements behind the manual, other than speed. Run each as `python -m studies.NAME`."""
