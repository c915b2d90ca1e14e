"""Other toolkits' file formats."""
