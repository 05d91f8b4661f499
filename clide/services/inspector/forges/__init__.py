"""What the GitHub and GitLab handlers share. Every write must target a writable repository."""
