"""What builds whole models: training, counting and loading."""
