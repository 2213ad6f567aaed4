"""What failed and what was slow below HTTP. docs/threats.md gives each check's thresholds and limits."""
