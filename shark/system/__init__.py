"""Processes, files, locks, the machine and its installed packages."""
