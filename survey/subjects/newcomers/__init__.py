"""From a newcomer's consent to their pool.

A request calls `steps`, which queues a job of `tasks`. Jobs call `pools` and `deferred`, which
load numpy and run the methods.
"""
