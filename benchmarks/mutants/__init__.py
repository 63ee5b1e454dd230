"""Plant wrong code in real entries, and count how much of it is red. See docs/figures.md."""
