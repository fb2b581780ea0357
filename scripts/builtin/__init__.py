"""The built-in models: `python -m scripts.builtin` fits them, and `python -m scripts.builtin.cards` tests them."""
