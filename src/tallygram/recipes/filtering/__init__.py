"""Keeps or labels the documents of many files by their perplexity."""
