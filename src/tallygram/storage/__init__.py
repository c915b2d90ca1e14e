"""The container of memory-mapped arrays, packed columns, and files that appear whole."""
