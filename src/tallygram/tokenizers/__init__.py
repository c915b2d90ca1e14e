"""Text to token ids and back; the vocabulary."""
