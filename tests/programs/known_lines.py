"""Prints the interpreter's own traceback at each place where it then spins: known_lines.py SECONDS."""
import functools
import json
import sys
import threading
import time
import traceback


def spin():
    end = time.thread_time() + float(sys.argv[1])
    stack = [[frame.f_code.co_qualname, line] for frame, line in traceback.walk_stack(sys._getframe(1))]
    print(json.dumps(stack[::-1]), flush=True)
    while time.thread_time() < end:
        count()


def count():
    total = 0
    for number in range(20000):
        total += number
    return total


def recurse(depth):
    if depth:
        return recurse(depth - 1)
    return spin()


def produce():
    yield spin()


class Größe:
    def __init__(self):
        sorted([1], key=lambda _: spin())


def through_c():
    functools.reduce(lambda *_: next(produce()), [1, 2])


recurse(30)
through_c()
Größe()
thread = threading.Thread(target=recurse, args=(2,))
thread.start()
thread.join()
