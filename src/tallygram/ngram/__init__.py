"""The trie and what is done to it: count, smooth, score, rank."""
