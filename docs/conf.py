"""Sphinx configuration. The site's root is the README, and the API reference is generated from the docstrings."""

import inspect
import re
import shutil
from importlib.metadata import version as get_version
from pathlib import Path

import fibad_solver as fs

project = html_title = "fibad-solver"
release = get_version("fibad-solver")
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/*.md", "encodings/*.md"]
extensions = ["myst_parser", "sphinx.ext.autodoc", "numpydoc"]
html_theme = "furo"
html_show_copyright = False
myst_heading_anchors = 3
autodoc_typehints = "none"  # the docstrings have the types
autodoc_member_order = "bysource"
numpydoc_show_class_members = False
numpydoc_validation_checks = {"GL06", "GL07", "PR01", "PR02", "PR03"}  # the sections and the parameters are right
numpydoc_validation_exclude = {r"fibad_solver\.\w+\.\w+$", r"fibad_solver\.[A-Z]\w+$"}  # only functions are validated
toc_object_entries_show_parents = "hide"


def append_generated_content(_app, page_name, source):
    """Append the navigation to the README, and the reference of every public name to the API page."""
    if page_name == "README":
        pages = dict.fromkeys(re.findall(r"\]\(([\w/]+)\.md", source[0].partition("## Manual")[2]))
        source[0] += "\n".join(["", "```{toctree}", ":hidden:", *pages, "```"])
    elif page_name == "encodings/README":
        source[0] += "\n```{toctree}\n:hidden:\n:glob:\n*\n```"
    elif page_name == "docs/api":
        for heading, is_selected, directive in (
            ("Function reference", inspect.isfunction, "autofunction:: {}"),
            ("Class reference", inspect.isclass, "autoclass:: {}\n   :members:"),
        ):
            names = [f"fibad_solver.{name}" for name in fs.__all__ if is_selected(getattr(fs, name))]
            directives = "\n\n".join(".. " + directive.format(name) for name in names)
            source[0] += f"\n## {heading}\n\n```{{eval-rst}}\n{directives}\n```\n"


def copy_index_page(app, exception):
    """Make the README the index page of the site."""
    if exception is None:
        shutil.copy(Path(app.outdir, "README.html"), Path(app.outdir, "index.html"))


def setup(app):
    """Register the hooks."""
    app.connect("source-read", append_generated_content)
    app.connect("build-finished", copy_index_page)
