"""The replay of navigation episodes, in a browser."""

import pytest
from pages import launch_chromium
from tiny import QUICK

import emergent
from emergent_builtins.report.run.episodes import replay_episodes

MOVE_MS = 350


@pytest.mark.slow
def test_click_replays_episode_on_phone_in_dark_mode():
    overrides = {"game.map": "..#...\n......", "speaker.vocabulary": ["</script><i>", "b"], "speaker.max_length": 2}
    run = emergent.run(QUICK | {"extends": "frontier/navigation"}, overrides)
    episode = replay_episodes(run.scene("symbols"))["episodes"][-1]
    with launch_chromium() as open_page:
        page = open_page(emergent.report(run), viewport={"width": 360, "height": 700}, color_scheme="dark")
        assert page.locator("#maze button").all_text_contents() == run.lexicon.message.tolist()
        maze = page.locator("#maze").bounding_box()
        assert maze["x"] + maze["width"] < 360
        page.clock.install()  # A fake clock makes the test independent of CPU load.
        page.locator("#maze button").last.click()
        assert page.inner_text("#episode-sent") == run.lexicon.message.iloc[-1]
        assert page.locator("#episode-moves li").all_inner_texts() == episode["moves"]
        page.clock.run_for(MOVE_MS * len(episode["moves"]))
        assert page.locator("#episode-moves .done").count() == len(episode["moves"])
        text_colour = page.locator("#maze .goal").evaluate("goal => getComputedStyle(goal).color.match(/\\d+/g)")
        assert max(map(int, text_colour)) < 100, (
            "the goal has a light background in dark mode too, so its text must be dark"
        )
        for step, (row, column) in enumerate(episode["path"]):
            page.locator("#episode-time").fill(str(step))
            marker = page.locator("#listener-marker")
            assert (marker.get_attribute("cy"), marker.get_attribute("cx")) == (str(row), str(column))
