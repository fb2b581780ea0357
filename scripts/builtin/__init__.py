"""`python -m scripts.builtin` fits the built-in models; `python -m scripts.builtin.cards` tests them."""
