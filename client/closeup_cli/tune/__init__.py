"""`closeup tune`: the fastest settings that keep the answers."""
