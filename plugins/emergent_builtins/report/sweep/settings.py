"""The section that lists the settings which a sweep fixes: its ``[set]`` tables, and the overrides of its command."""

from emergent import ReportSection, Sweep
from emergent_builtins.report import render_template
from emergent_builtins.report.selection import to_label


class SweepSettingsSection(ReportSection):
    """A table of the settings that all cells share, and a table of each variant's further settings."""

    title = "Settings"
    about = "sweep"
    position = 70

    def html(self, run: Sweep) -> str:
        """Return the tables, or "" if the sweep changes no setting outside its grid."""
        settings_by_variant = run.info.get("set", {})
        all_settings = list(settings_by_variant.values())
        shared_settings = {
            key: value
            for key, value in (all_settings[0] if all_settings else {}).items()
            if all(key in settings and settings[key] == value for settings in all_settings)
        }
        shared_rows = [[key, to_label(value)] for key, value in shared_settings.items()]
        variant_rows = [
            [variant, key, to_label(value)]
            for variant, settings in settings_by_variant.items()
            for key, value in settings.items()
            if key not in shared_settings
        ]
        tables = []
        if shared_rows:
            tables.append(("Every run", [["setting", "value"], *shared_rows]))
        if variant_rows:
            tables.append(("By variant", [["variant", "setting", "value"], *variant_rows]))
        footnote = "These override the experiment, and come from the sweep file's [set], --quick and --set."
        return render_template("tables.html", tables=tables, footnote=footnote) if tables else ""
