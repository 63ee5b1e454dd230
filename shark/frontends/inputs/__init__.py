"""The inputs that a model is given: its own, its row's data, or seeded ones that it accepts."""
