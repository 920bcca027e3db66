"""A study from draft to close: its lifecycle, arms, invitees, pools, check and copies."""
