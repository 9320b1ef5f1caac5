"""What describes a robot: parameter files, URDF, controller and Nav2 files, and bags."""
