"""Many seeded runs, the theory to hold them against, and the fast way to do them."""
