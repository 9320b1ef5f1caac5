"""The runs and the reports of `robo_sim check`."""
