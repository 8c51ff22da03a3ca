"""One run, step by step: inputs, evidence, rules, the model, confidence and the route."""
