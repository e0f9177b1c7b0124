"""The section that shows a run's config and environment, or the settings that differ between several runs."""

from collections.abc import Iterator

import tomli_w

from emergent import ReportSection, Run
from emergent_builtins.report import render_template
from emergent_builtins.report.selection import to_label


class ExperimentSection(ReportSection):
    """The resolved config, the precision, the thread count and the package versions."""

    title = "Experiment"
    position = 90

    def html(self, run: Run) -> str:
        """Return the run's environment, and its config as TOML."""
        config_toml = tomli_w.dumps(redact_experiment(run.info["experiment"]))
        return render_template("experiment.html", info=run.info, config_toml=config_toml)

    def compare(self, runs: dict[str, Run]) -> str:
        """Return a table of the settings, data and versions that differ, and move the section to the top."""
        self.title, self.position = "What differs", 5
        configs = [dict(_flatten_config(_collect_settings(run))) for run in runs.values()]
        rows = [["setting", *runs]]
        for key in sorted(set().union(*configs), key=lambda key: ("." in key, key)):
            values = [config.get(key, "–") for config in configs]
            if any(value != values[0] for value in values):  # Values are compared, not their text, so 3 equals 3.0.
                rows.append([key, *map(to_label, values)])
        if len(rows) == 1:
            return render_template("tables.html", footnote="These runs have the same settings, data and versions.")
        return render_template("tables.html", tables=[("", rows)])


def redact_experiment(experiment: dict) -> dict:
    """Return a copy of the config ``experiment`` that is safe to share: its paths are reduced to file names.

    The description is removed too, because it may describe a preset whose settings were overridden.
    """
    return _strip_directories({key: value for key, value in experiment.items() if key != "description"})


def _strip_directories(config: dict, is_data_section: bool = False) -> dict:
    stripped: dict = {}
    for key, value in config.items():
        if isinstance(value, dict):
            stripped[key] = _strip_directories(value, is_data_section=key == "data")
        elif is_data_section or key == "load":
            stripped[key] = str(value).rpartition("/")[2]
        else:
            stripped[key] = value
    return stripped


def _collect_settings(run: Run) -> dict:
    """Return everything that affects the results of ``run``: its config, environment, data and extensions."""
    info = run.info
    environment = {key: info[key] for key in ("threads", "precision", "versions", "provenance")}
    return redact_experiment(info["experiment"]) | environment | {"extended by": info.get("extensions", [])}


def _flatten_config(config: dict, prefix: str = "") -> Iterator[tuple[str, object]]:
    """Yield the dotted key and the value of each leaf of ``config``."""
    for key, value in config.items():
        if isinstance(value, dict):
            yield from _flatten_config(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
