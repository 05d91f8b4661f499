"""What runs inside the lab's one host, which holds every address and records what arrives."""
