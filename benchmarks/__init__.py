"""`make bench`. This process never imports numpy: a child inherits its parent's peak memory."""
