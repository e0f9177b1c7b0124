"""Playwright cannot drive Debian's Firefox, so a script in the page clicks the buttons and prints the played samples.

All of Firefox's processes write to one pipe, on which only short writes are atomic.
"""

import json
import shutil
import subprocess
import threading
from collections import defaultdict
from pathlib import Path

import pytest
import soundfile
from pages import RECORD_AUDIO_SCRIPT, compute_peak_correlation
from tiny import SPOKEN

import emergent

CLICK_SCRIPT = """
const print = (...values) => dump(`\\npage ${JSON.stringify(values)}\\n`);
onerror = onunhandledrejection = (error) => print("end", String(error.reason ?? error));
async function waitForPlayback(count) {
  while (played.length < count) await new Promise((resolve) => setTimeout(resolve, 50));
}
(async () => {
  [...document.querySelectorAll("#grid button")].at(-1).click();
  await waitForPlayback(1);
  document.querySelector("#recordings button:last-child").click();
  await waitForPlayback(2);
  played.forEach((samples, index) => {
    for (let start = 0; start < samples.length; start += 16) print(index, samples.slice(start, start + 16));
  });
  print("end", "done");
})();
"""


def parse_browser_output(lines):
    """Return the samples of each playback, and the script's exit message."""
    played = defaultdict(list)
    for key, value in (json.loads(line.removeprefix("page ")) for line in lines if line.startswith("page ")):
        if key == "end":
            return list(played.values()), value
        played[key] += value
    return [], "Firefox stopped before the script's end"


@pytest.mark.slow
def test_audio_plays_in_firefox(monkeypatch):
    firefox = shutil.which("firefox-esr") or shutil.which("firefox")
    assert firefox, "this test needs Firefox on the PATH"
    monkeypatch.setattr("emergent_builtins.report.audio.mp3.WORDS_PER_FILE", 10)
    run = emergent.run(SPOKEN, {"evaluation.conditions": ["clean"]})
    page = emergent.report(run, export=["wav"]).resolve()
    page.write_text(page.read_text().replace("</body>", f"<script>{RECORD_AUDIO_SCRIPT}{CLICK_SCRIPT}</script></body>"))
    Path("profile").mkdir()
    Path("profile/user.js").write_text('user_pref("browser.dom.window.dump.enabled", true);')
    command = [firefox, "--headless", "--offline", "--no-remote", "--profile", "profile", page.as_uri()]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        timeout = threading.Timer(180, process.kill)
        timeout.start()
        try:
            played, exit_message = parse_browser_output(process.stdout)
        finally:
            timeout.cancel()
            process.terminate()
    assert (exit_message, len(played)) == ("done", 2)
    for samples, condition in zip(played, ["clean", "stairway"]):
        assert (
            compute_peak_correlation(samples, soundfile.read(run.path / f"export/words/{condition}/0015.wav")[0]) > 0.9
        )
