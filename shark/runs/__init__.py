"""Many results: the record of a run, merging, the archive, changes and the nightly."""
