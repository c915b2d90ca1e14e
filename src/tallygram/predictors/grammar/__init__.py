"""A probabilistic context-free grammar as a predictor, by Earley's algorithm."""

from tallygram.predictors.grammar.predictor import GrammarPredictor

__all__ = ["GrammarPredictor"]
