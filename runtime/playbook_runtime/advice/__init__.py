"""Asking the model: the prompt, the calls and the rounds. Its answer is only ever advice."""
