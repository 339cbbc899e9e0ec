"""From a NumPy function to block programs, by way of a graph of operations on tensors.

`model` has the graph, and `raising` makes one of a Program. `rewriting` inlines an operation into
another, which `fusion` and `online_softmax` make use of. A `blocking` cuts one operation into tiles
and shares them among the cores: `cost` estimates its time, `search` chooses it, and `programs`
writes it out. A target then puts those Programs on its chip.
"""
