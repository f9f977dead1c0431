"""Run control: drives an emulated node or a board, and feeds the pipeline."""
