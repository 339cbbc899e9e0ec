"""Makes Designs and Runs show themselves in IPython."""

from tileviz.design import Design
from tileviz.sim import Run
from tileviz.views.summary_picture import summary


def register() -> None:
    """Does nothing where no IPython is running."""
    from IPython.core.getipython import get_ipython

    if (shell := get_ipython()) and shell.display_formatter:
        for kind in (Design, Run):
            shell.display_formatter.mimebundle_formatter.for_type(kind, _bundle)


def _bundle(subject: Design | Run) -> dict[str, str]:
    return summary(subject)._repr_mimebundle_()
