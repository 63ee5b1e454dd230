"""From a row's source to an entry. Each framework has a folder, and runs in a worker process."""
