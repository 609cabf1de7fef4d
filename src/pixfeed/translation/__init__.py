"""Other libraries' transforms, as pixfeed's steps."""
