"""What the nodes share: parameters, messages, TF, and running them."""
