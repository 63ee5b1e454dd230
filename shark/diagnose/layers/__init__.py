"""`shark layers`: the first layer whose value differs from the framework's."""
