"""Training networks, and looking inside them."""
