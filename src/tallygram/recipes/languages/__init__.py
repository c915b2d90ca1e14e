"""The built-in grammars of Chinese and English, and the taggers that feed them."""
