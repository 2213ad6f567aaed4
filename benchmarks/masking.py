"""Both errors of masking: secrets shown, and ordinary values hidden. Prints Markdown tables, and each miss."""

import argparse
import tempfile
from collections import defaultdict
from pathlib import Path

from lab import placements
from lab.masking import on_apps, on_placements

LONGEST_SAMPLE = 70


def print_table(title, unit, rows):
    """A row is a name, the secrets and those shown, and the ordinary values and those hidden."""
    totals = [sum(column) for column in list(zip(*rows, strict=True))[1:]]
    print(f"\n### {title}\n\n| {unit} | Secrets | Shown | Ordinary values | Hidden |\n|{' --- |' * 5}")
    for name, secrets, shown, ordinary, hidden in [*rows, ("All", *totals)]:
        print(f"| {name} | {secrets} | {shown} | {ordinary} | {hidden} ({hidden / max(ordinary, 1):.2%}) |")
    print()


def score_placements(families, scratch, every_output):
    rows, misses = [], []
    for name in families:
        (folder := scratch / name).mkdir()
        family = placements.family(name)
        misses += [f"- Flawed: {flaw}" for flaw in on_placements.flaws(family, folder)]
        score = on_placements.score(family, folder, every_output)
        rows.append((name, score.placements, len(score.shown), score.ordinary, len(score.hidden)))
        misses += [f"- Shown: {placement} (in {', '.join(outputs)})" for placement, outputs in score.shown.items()]
        misses += [f"- Hidden: `{value}` in {placement}" for placement, value in score.hidden]
    print_table("Placements", "Family", rows)
    print("\n".join(misses), flush=True)


def score_apps(apps, scratch, every_output):
    rows, misses = [], []
    for app in apps:
        score = on_apps.score(app, scratch / app, every_output)
        rows.append((app, len(score.secrets), len(score.shown), len(score.ordinary), len(score.hidden)))
        misses += [f"- Shown: {app}'s {label} (in {', '.join(sorted(where))})" for label, where in score.shown.items()]
        by_place = defaultdict(list)
        for value, place in score.hidden.items():
            by_place[" ".join(place).strip()].append(value)
        for place, values in sorted(by_place.items()):
            misses.append(f"- Hidden: {len(values)} in {app}'s {place}, such as `{min(values)[:LONGEST_SAMPLE]}`")
    print_table("Real apps", "App", rows)
    print("\n".join(misses))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="placements, apps, a file of lab/placements or an app; by default all")
    parser.add_argument("--quick", action="store_true", help="read fewer tools, and one recording of each app")
    options = parser.parse_args()
    names = set(options.names or ["placements", "apps"])
    families, apps = placements.family_names(), on_apps.app_names()
    unknown = names - {"placements", "apps", *families, *apps}
    if unknown:
        parser.error(f"{', '.join(sorted(unknown))}: choose from placements, apps, {', '.join(families + apps)}")
    chosen_families = [family for family in families if family in names or "placements" in names]
    chosen_apps = [app for app in apps if app in names or "apps" in names]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        if chosen_families:
            score_placements(chosen_families, Path(scratch), not options.quick)
        if chosen_apps:
            score_apps(chosen_apps, Path(scratch), not options.quick)
        elif "apps" in names:
            print(f"\nThe real apps are left out: {on_apps.RECORDED} has no recordings.")


if __name__ == "__main__":
    main()
