"""What users do with a model, written once for any predictor."""
