"""What plans are built from: keyed shuffles, class indexes, argument checks. Nothing here knows of batches."""
