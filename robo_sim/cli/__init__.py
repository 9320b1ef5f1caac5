"""The robo_sim command; and the options and printing that its subcommands share."""
