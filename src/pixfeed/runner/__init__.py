"""One job: draw its steps, and make each of its fields. The loader and the pipeline both run these."""
