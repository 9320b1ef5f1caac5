"""The robo_sim command; and the options that its subcommands share."""
