"""Run users' code safely: in worker processes, or in this one a call at a time, with the global generators seeded."""
