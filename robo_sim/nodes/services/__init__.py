"""The simulator's services: std_srvs, simulation_interfaces and Gazebo Classic's."""
