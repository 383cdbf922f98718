"""What learns. It takes plain arrays and never imports the simulator."""
