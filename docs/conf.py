"""Sphinx's settings for the manual: make docs"""

import pixfeed

project = "pixfeed"
release = pixfeed.__version__
extensions = ["myst_parser", "sphinx.ext.autosummary", "sphinx.ext.napoleon", "sphinxcontrib.mermaid"]
exclude_patterns = ["_build", "_templates"]
templates_path = ["_templates"]

html_theme = "furo"
html_title = "pixfeed"
html_show_copyright = False

myst_fence_as_directive = ["mermaid"]
myst_heading_anchors = 4

default_role = "code"  # so that docstrings can quote names as Markdown does
add_module_names = False
autodoc_typehints = "none"
autodoc_member_order = "bysource"
autodoc_inherit_docstrings = False
# Methods by which the parts of pixfeed talk to each other, and which users neither call nor write.
autodoc_default_options = {"exclude-members": "adjust, fetch_step, follower, needs_for, view_steps, with_inner"}
autosummary_filename_map = {"pixfeed.stats": "pixfeed.stats_function", "pixfeed.pack": "pixfeed.pack_function"}
