"""A baseline JPEG decoder that decodes any window of a file, with libjpeg-turbo's pixels.

It runs unchecked on untrusted bytes. docs/architecture.md lists the invariants that keep it inside its buffers.
"""
