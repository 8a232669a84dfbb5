from pathlib import Path

marks = ["B|1|draw", "B|1|a|b", "E|1", "C|1|queue|3", "E"]
lines = [f"{'app':>16}-{1 + i % 2:<7} [001] ...1. {10 + i}.000001: tracing_mark_write: {mark}"
         for i, mark in enumerate(marks * 2)]
Path("marks").write_text("\n".join([*lines[:6], "CPU:1 [LOST 3 EVENTS]", *lines[6:]]))
