"""Time the example of ``midge serve`` in Chromium, from the Fit click to the result.

Each run has a new server, so no fit is reused. Needs playwright, and chromium on the path.
"""

import shutil
import subprocess
import sys
import time

import psutil
from playwright.sync_api import sync_playwright

#: A person takes longer than this from starting the server to clicking Fit.
READING_SECONDS = 10
PLOTS = "() => Promise.all([...document.querySelectorAll('#result img')].map(i => i.decode()))"


def measure(page):
    command = [sys.executable, "-m", "midge", "serve", "--port=0", "--no-browser"]
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            page.goto(server.stdout.readline().split()[-1])
            page.click("#example")
            time.sleep(READING_SECONDS)
            start, cpu = time.perf_counter(), sum(server.cpu_times()[:2])
            page.evaluate("document.getElementById('run').click()")
            for label, is_shown in [("conclusion", "() => !result.hidden"), ("plots", PLOTS)]:
                page.wait_for_function(is_shown)
                used = sum(server.cpu_times()[:2]) - cpu
                print(f"{label} {time.perf_counter() - start:.2f} s ({used:.2f} CPU)", end="; ")
            print(f"load {psutil.getloadavg()[0]:.1f}")
        finally:
            server.terminate()


with sync_playwright() as driver:
    browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
    for _ in range(3):
        measure(browser.new_page())
