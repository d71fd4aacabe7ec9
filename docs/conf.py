"""Sphinx settings. `make docs` builds the site."""

import fastml

project, release = "fastml", fastml.__version__
extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc", "sphinx.ext.autosummary"]
templates_path = ["_templates"]
html_theme = "furo"
html_static_path, html_css_files = ["_static"], ["wide.css"]
html_show_copyright = False
default_role = "code"
myst_heading_anchors = 3
autodoc_typehints = "none"  # The docstrings say the same in words.
numpydoc_show_class_members = False
toc_object_entries_show_parents = "hide"
