pytest_plugins = ["shark.plugin"]
