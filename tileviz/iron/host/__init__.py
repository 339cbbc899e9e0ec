"""What IRON offers the host's side of a script: jit, tensors, patterns, arguments, checks."""
