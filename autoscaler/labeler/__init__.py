"""The labeler keeps each Node's labels for its GPU software and its device counts."""
