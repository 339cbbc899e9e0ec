"""Faults that stop a run where they happen."""

from tileviz.findings import Code


class Fault(Exception):
    """The engine adds the actor and the user's line. `text` continues "Worker 'w0' ..."."""

    def __init__(self, code: Code, text: str, nodes: tuple[str, ...] = ()) -> None:
        super().__init__(text)
        self.code, self.text, self.nodes = code, text, nodes
