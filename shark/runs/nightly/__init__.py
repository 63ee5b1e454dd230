"""A night: its paired timings, what they are taken against, its verdict, and its end."""
