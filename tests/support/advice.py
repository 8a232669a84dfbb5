"""Reading eprof's advice as a user would, and changing a command line to follow it."""
import re

OPTION = r"--?[A-Za-z][\w-]*(?: (?:\d\w*|(?:auto|fp|dwarf|full|none)(?:,\d+)?)\b)?"
WAY = re.compile(rf"[Rr]ecord with ((?:{OPTION} ?)+)(?:in place of (\S+?)(?=[,. ]|$))?", re.M)


def split(options):
    """ "-F 99 -a" as {"-F": "-F 99", "-a": "-a"}."""
    return {option.split()[0]: option for option in re.split(r" (?=-)", options.strip()) if option}


def ways_to_follow(text, options):
    """The recording's options, changed once for each "record with ..." in the text."""
    changed = []
    for added, dropped in WAY.findall(text):
        kept = {name: option for name, option in split(options).items() if name != dropped}
        changed.append(" ".join({**kept, **split(added)}.values()))
    return list(dict.fromkeys(changed))


def line_with(words, text):
    """The first, since a stray sample in another library may add a like line after it."""
    lines = [line for line in text.splitlines() if words in line]
    assert lines, text
    return lines[0]


def complete_percent(text):
    """From a summary or a report's heading; None if it gives none."""
    found = re.search(r"([\d.]+)% (?:of stacks complete|complete stacks)", text)
    return float(found[1]) if found else None
