"""The interface that every kind of model has, over token ids, and its kinds."""
