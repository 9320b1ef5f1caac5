"""One way through: resolve, Scenario, Simulation, Recording, and the judge."""
