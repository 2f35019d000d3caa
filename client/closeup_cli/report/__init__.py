"""The HTML file that `closeup predict --report` and `closeup track --report` write."""
