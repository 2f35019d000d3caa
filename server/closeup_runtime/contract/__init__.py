"""What callers rely on: parameters, errors and the result document."""
