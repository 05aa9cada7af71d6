"""What the commands do. An operation that writes only plans changes for the transaction."""
