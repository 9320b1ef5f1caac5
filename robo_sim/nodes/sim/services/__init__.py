"""What others can ask of the simulator: one class of operations, and thin services over it."""
