"""File input and output that several packages share: tables, TOML and atomic writes."""
