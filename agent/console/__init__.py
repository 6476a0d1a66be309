"""The fraud team's web page: a process of its own, which takes events by webhook and keeps them in SQLite."""
