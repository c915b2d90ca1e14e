"""KenLM's binary files, format version 5."""
