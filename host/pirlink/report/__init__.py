"""HTML reports of a run or a comparison, and a comparison's tables and figures."""

from pirlink.report.comparison_page import write_comparison
from pirlink.report.comparison_table import write_table
from pirlink.report.figure_files import write_figures
from pirlink.report.run_page import write_report

__all__ = ["write_comparison", "write_figures", "write_report", "write_table"]
