"""What the model is told: the system prompt and the knowledge notes, both fixed at compile time."""
