"""Files, frames and arrays to typed batches."""
