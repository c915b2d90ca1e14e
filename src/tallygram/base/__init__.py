"""What every layer stands on: errors, option names, threads, progress and the compiler."""
