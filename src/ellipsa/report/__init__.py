"""What a command has to say, and the self-contained HTML page that says it."""
