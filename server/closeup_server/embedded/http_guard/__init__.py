"""The embedded server's HTTP port. It refuses the requests that are known to crash Triton 2.51."""
