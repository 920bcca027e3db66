"""What `serve` runs: gunicorn with a few Django threads per process, job workers and Caddy."""
