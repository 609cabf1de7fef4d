"""From what steps decide to a table that a back end can run."""
