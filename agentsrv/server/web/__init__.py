"""The web console. Its pages only decode, authorise and call the service."""
