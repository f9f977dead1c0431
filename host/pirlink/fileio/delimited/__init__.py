"""The delimited-text reader that recordings and current traces share.

`dialect.read_preview` reads the first lines of a file. `layout.detect_layout` infers a
`TableLayout` from them; a reader of a known format calls `layout.create_layout` instead.
`reader.TableReader` then streams the columns that `columns.ColumnParser` objects describe.
"""
