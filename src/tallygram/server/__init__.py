"""The HTTP API and the playground."""
