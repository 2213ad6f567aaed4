"""Signs of hostile activity. docs/threats.md gives each check's thresholds and limits."""
