"""Models: photometry in, class probabilities and p(z) out."""
