"""Wrong results of IREE's releases, and how many of them `shark check` finds by itself."""
