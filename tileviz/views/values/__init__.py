"""The values of tensors."""
