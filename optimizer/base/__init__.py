"""What every layer shares: errors, documents, storage and progress."""
