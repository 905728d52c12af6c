"""``midge serve``: the local web page."""

import signal
import threading
import webbrowser
from importlib.util import find_spec

from midge.errors import SettingError


def serve(*, port: int = 8642, no_browser: bool = False) -> None:
    """Open Midge in a browser. Only this computer can reach the page. Ctrl-C stops it.

    Parameters
    ----------
    port
        The port to listen on; 0 is any free one.
    no_browser
        Print the address without opening it.
    """
    if not (find_spec("flask") and find_spec("waitress")):
        raise SettingError("The web page needs its extra: pip install 'midge[web]'")
    from midge import web

    server = web.create_server(port)
    address = f"http://{server.effective_host}:{server.effective_port}/"
    threading.Thread(target=web.warm_up, daemon=True).start()
    print(f"Midge is at {address}\nLeave this window open. Ctrl-C stops it.", flush=True)
    if not no_browser:
        # A browser in the terminal would otherwise wait here for a server that never starts.
        threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
    # Closing the terminal ends it as Ctrl-C does, which deletes the uploads.
    for ending in signal.Signals:
        if ending.name in ("SIGTERM", "SIGHUP") and signal.getsignal(ending) == signal.SIG_DFL:
            signal.signal(ending, signal.default_int_handler)
    server.run()
