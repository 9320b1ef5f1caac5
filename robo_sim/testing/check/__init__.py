"""`robo_sim check`: many nodes against one scenario. Start with marking.py."""
