"""Sphinx configuration."""

from importlib.util import find_spec

import sketic

project = "sketic"
copyright = "2027, the sketic developers"
release = sketic.__version__

extensions = [
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "numpydoc",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build"]
templates_path = ["_templates"]
html_theme = "pydata_sphinx_theme"
html_title = "sketic"
html_static_path, html_css_files = ["_static"], ["sketic.css"]
# Wide tables and code need the room of a second sidebar.
html_theme_options = {"navigation_with_keys": False, "secondary_sidebar_items": []}
html_sidebars = {"index": [], "quick_start": [], "choosing": [], "mathematics": []}

autodoc_typehints = "none"
numpydoc_show_class_members = False
# An example whose package is missing is shown, but not run.
needs = {"torch": "plot_fair_network", "causallearn": "plot_4_causal_graph"}
autodoc_mock_imports = [package for package in needs if find_spec(package) is None]
skipped = "".join(f"(?!{needs[package]})" for package in autodoc_mock_imports)
sphinx_gallery_conf = {
    "filename_pattern": rf"[/\\]{skipped}plot_",
    "examples_dirs": "../examples",
    "gallery_dirs": "auto_examples",
    "ignore_pattern": "main_job",
    "within_subsection_order": "FileNameSortKey",
    "download_all_examples": False,
}
