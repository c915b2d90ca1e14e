"""Neural language models. Only this package, and what trains them, imports PyTorch."""

from tallygram.base.extras import optional

optional("torch", "neural")
