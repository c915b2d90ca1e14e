"""The command line: a thin front over the public API, which it imports only when it runs."""
