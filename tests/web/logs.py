"""Files as an instrument and a careless export would write them."""

from datetime import datetime, timedelta

import numpy as np

NEAR, FAR = "<img src=x onerror=alert(1)>", "=1+1"
TITLE = '=cmd() </title><script>alert("title")</script>'
#: One well-mixed room of 60 m3, whose source runs for the first 30 of 60 minutes.
G, Q = 100, 10
ROOM = {"on": "0-30", "volume": "60"}


def instrument_log(scale=1.0):
    """A preamble, semicolons, decimal commas, a day that may be a month, and a Windows encoding."""
    minutes = np.arange(0, 60, 1.0)
    level = G / Q * -np.expm1(-np.minimum(minutes, 30) / 6) * np.exp(-(minutes - 30).clip(0) / 6)
    noise = np.exp(np.random.default_rng(1).normal(0, 0.05, (60, 2)))
    lines = [
        "Gerät;PID-2000",
        "Seriennummer;004711",
        "",
        f"Date;Time;{NEAR};{FAR}",
        ";;mg/m³;mg/m³",
    ]
    for minute, readings in zip(minutes, scale * level[:, None] * noise, strict=True):
        moment = datetime(2024, 3, 4, 8) + timedelta(minutes=minute)
        cells = [f"{reading:.3f}".replace(".", ",") for reading in readings]
        lines.append(";".join([f"{moment:%d/%m/%Y;%H:%M:%S}", *cells]))
    return "\r\n".join(lines).encode("cp1252")


def chosen(name, content):
    """A file for a browser's file chooser."""
    return {"name": name, "mimeType": "application/octet-stream", "buffer": content}
