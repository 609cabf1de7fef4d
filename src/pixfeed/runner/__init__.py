"""The one runner, which takes samples through steps for the loader, the pipeline and every tool.

Steps are compiled once into a `Program` of `Stage`s. A `Job` takes some samples through those, and at each it has a
`PlannedStage` draw, plan and make the batch.
"""
