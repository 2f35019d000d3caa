"""Compares the served cascade with a plain loop over the unedited networks.

The plain_*.py files read the plan, and share no other code with what is served.
"""
