"""Files, pipes, JSONL and Python iterables, as blocks of UTF-8 lines."""
