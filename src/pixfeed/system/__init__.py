"""Everything that depends on the operating system: its C library, memory, limits, locks and launchers."""

import sys

if sys.platform == "win32":
    raise ImportError("pixfeed does not run on Windows. Install it in WSL: https://learn.microsoft.com/windows/wsl")
