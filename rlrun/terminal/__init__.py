"""What is printed while jobs train and when they end, for the command line and Python alike."""
