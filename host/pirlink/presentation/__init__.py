"""Colors, formats and signal excerpts for the reports, the viewer and the terminal."""
