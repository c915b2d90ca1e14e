"""Byte-pair encoding: its words, its trainer, its encoder and its file."""
