"""The sending side of the link: session, encoder and ARQ."""
