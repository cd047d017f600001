"""A match page's size, and how long Chromium takes to open it and to jump to another turn.

Example: python -m scripts.match_page_costs match.html
"""

import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from tests.evaluation.browser import offline_tab, open_match

N_JUMPS = 200
_TIME_JUMPS = """async (shares) => {
  const scrubber = document.getElementById("scrubber");
  const milliseconds = [];
  for (const share of shares) {
    await new Promise(requestAnimationFrame);
    const start = performance.now();
    scrubber.value = Math.round(share * scrubber.max);
    scrubber.dispatchEvent(new Event("input"));
    document.body.getBoundingClientRect();  // so that the layout counts
    milliseconds.push(performance.now() - start);
  }
  return milliseconds;
}"""


def _busy_seconds(session: Any) -> float:
    """The CPU time of the page's own thread, which other work on the machine does not lengthen."""
    metrics = session.send("Performance.getMetrics")["metrics"]
    return next(metric["value"] for metric in metrics if metric["name"] == "ThreadTime")


def main(paths: list[Path]) -> None:
    with offline_tab() as tab:
        for path in paths:
            start = time.perf_counter()
            open_match(tab, path)
            seconds = time.perf_counter() - start
            session = tab.context.new_cdp_session(tab)
            session.send("Performance.enable")
            busy = _busy_seconds(session)
            jumps = tab.evaluate(_TIME_JUMPS, np.random.default_rng(0).random(N_JUMPS).tolist())
            busy = _busy_seconds(session) - busy
            median, slow = np.percentile(jumps, (50, 95))
            print(
                f"{path}: {path.stat().st_size / 1e6:.1f} MB, opens in {seconds:.1f} s; "
                f"a jump takes {median:.1f} ms (median) and {slow:.1f} ms (95th percentile), "
                f"with {1000 * busy / N_JUMPS:.1f} ms of its thread's CPU time on average"
            )


if __name__ == "__main__":
    main([Path(name) for name in sys.argv[1:]])
