"""Background jobs: `queue` enqueues and executes them, and `worker` runs the processes."""
