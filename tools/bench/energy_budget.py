"""Writes the modelled energy budget of the `nrf52840` cost table, by part and by policy."""

from pirlink.cli._energy_display import format_parts_table, format_policy_table
from pirlink.comparison.energy_budget import compute_policy_budgets
from tools.markdown import write_table


def main() -> None:
    budgets = compute_policy_budgets()
    write_table("energy-parts", *format_parts_table(budgets[0]))
    write_table("energy-policies", *format_policy_table(budgets))


if __name__ == "__main__":
    main()
