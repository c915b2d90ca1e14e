"""Grammars in JSGF and in NLTK's notation."""
