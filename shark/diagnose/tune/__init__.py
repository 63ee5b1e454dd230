"""`shark tune`: the fastest flags under which a case still passes."""
