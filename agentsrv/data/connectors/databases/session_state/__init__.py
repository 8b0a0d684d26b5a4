"""What SQL has set up in a database session, so that a resume, a retry or a new connection can have it again."""
