"""`closeup check`: the served cascade beside a plain loop over the unedited networks.

The plain_*.py files read the plan, and share no other code with what is served.
"""
