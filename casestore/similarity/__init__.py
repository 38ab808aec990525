"""What "similar" means: one module per strategy."""
