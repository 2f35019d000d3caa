"""`closeup eval`: the served cascade's accuracy on labelled photos."""
