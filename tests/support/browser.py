"""Headless Chromium, driven by real mouse and key events through its DevTools pipe."""
import base64
import json
import os
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from support.needs import require
from support.run import Program, wait_until

FLAGS = ("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
         "--disable-component-update", "--disable-sync", "--remote-debugging-pipe")
MODIFIERS = {"Alt": 1, "Control": 2, "Shift": 8}
KEY_CODES = {"Backspace": 8, "Tab": 9, "Enter": 13, "Escape": 27, "PageDown": 34, "End": 35, "Home": 36,
             "ArrowLeft": 37, "ArrowUp": 38, "ArrowRight": 39, "ArrowDown": 40}


class Page:
    """One tab. `problems` collects its uncaught exceptions, logged errors and attempts to use a network."""

    def __init__(self, commands, replies):
        self.commands, self.replies = commands, replies
        self.unread = b""
        self.number = 0
        self.session = {}
        self.problems = []
        self.prompt_answer = ""
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        self.session = self.call("Target.attachToTarget", targetId=target, flatten=True)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")
        self.call("Emulation.setFocusEmulationEnabled", enabled=True)

    def _send(self, method, **params):
        self.number += 1
        message = {"id": self.number, "method": method, "params": params, **self.session}
        self.commands.write(json.dumps(message).encode() + b"\0")
        self.commands.flush()
        return self.number

    def _receive(self):
        while b"\0" not in self.unread:
            more = self.replies.read1(1 << 20)
            assert more, "Chromium has quit"
            self.unread += more
        message, _, self.unread = self.unread.partition(b"\0")
        return json.loads(message)

    def _notice(self, method, params):
        if method == "Page.javascriptDialogOpening":
            self._send("Page.handleJavaScriptDialog", accept=True, promptText=self.prompt_answer)
        if (method == "Runtime.exceptionThrown"
                or method == "Log.entryAdded" and params["entry"]["level"] == "error"
                or method == "Network.requestWillBeSent" and params["request"]["url"].startswith("http")):
            self.problems.append(params)

    def call(self, method, **params):
        number = self._send(method, **params)
        while (message := self._receive()).get("id") != number:
            self._notice(message.get("method"), message.get("params"))
        assert "error" not in message, message
        return message["result"]

    def evaluate(self, expression):
        result = self.call("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in result, result
        return result["result"].get("value")

    def resize(self, width, height, scale=1):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=scale,
                  mobile=False)

    def open(self, path, *, fragment="", dark=False, size=(1280, 800)):
        self.resize(*size)
        self.call("Emulation.setEmulatedMedia",
                  features=[{"name": "prefers-color-scheme", "value": "dark" if dark else "light"}])
        self.call("Page.navigate", url="about:blank")
        self._load("Page.navigate", url=Path(path).resolve().as_uri() + fragment)

    def _load(self, method, **params):
        self.evaluate("window.isOldPage = true")
        self.call(method, **params)
        wait_until(lambda: self.problems or self.evaluate(
            "!window.isOldPage && document.readyState == 'complete' && !document.body?.ariaBusy"), "the page")
        assert not self.problems
        self.settle()

    def settle(self):
        """Waits until scrolling and resizing have been drawn."""
        self.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")

    def _each(self, selector, expression, text=""):
        return self.evaluate(f"[...document.querySelectorAll({json.dumps(selector)})]"
                             f".filter(e => e.checkVisibility())"
                             f".filter(e => e.textContent.includes({json.dumps(text)}))"
                             f".map(e => {expression})")

    def texts(self, selector):
        """Of the elements that are shown."""
        return self._each(selector, "e.textContent")

    def text(self, selector):
        (only,) = self.texts(selector)
        return only

    def rows(self, selector):
        """The texts of each element's children."""
        return self._each(selector, "[...e.children].map(cell => cell.textContent)")

    def box(self, selector, text=""):
        return self._each(selector, "e.getBoundingClientRect().toJSON()", text)[0]

    def point(self, selector, text="", across=0.5):
        box = self.box(selector, text)
        return box["x"] + box["width"] * across, box["y"] + box["height"] / 2

    def _mouse(self, kind, point, **more):
        self.call("Input.dispatchMouseEvent", type=kind, x=point[0], y=point[1], **more)

    def hover(self, point):
        self._mouse("mouseMoved", point)

    def click(self, target, text="", *, count=1, modifier=None):
        """`target` is a point, or a selector of which the first element that holds `text` is taken."""
        point = self.point(target, text) if isinstance(target, str) else target
        self.hover(point)
        for number in range(1, count + 1):
            for kind in ("mousePressed", "mouseReleased"):
                self._mouse(kind, point, button="left", clickCount=number,
                            modifiers=MODIFIERS.get(modifier, 0))

    def drag(self, start, end):
        self._mouse("mousePressed", start, button="left", clickCount=1)
        self._mouse("mouseMoved", end, button="left", buttons=1)
        self._mouse("mouseReleased", end, button="left", clickCount=1)

    def touch(self, *points):
        """Puts a finger down at the first point, moves it through the others, and lifts it."""
        self.call("Emulation.setTouchEmulationEnabled", enabled=True)
        for index, (x, y) in enumerate(points):
            self.call("Input.dispatchTouchEvent", type="touchMove" if index else "touchStart",
                      touchPoints=[{"x": x, "y": y}])
            self.settle()
        self.call("Input.dispatchTouchEvent", type="touchEnd", touchPoints=[])
        self.settle()
        self.call("Emulation.setTouchEmulationEnabled", enabled=False)

    def go(self, steps):
        """Back, or forward."""
        self.evaluate(f"new Promise(done => (addEventListener('popstate', done), history.go({steps})))")

    def reload(self):
        self._load("Page.reload")

    def scroll(self, selector, distance):
        offset = f"document.querySelector({json.dumps(selector)}).scrollTop"
        before = self.evaluate(offset)
        point = self.point(selector)
        self.hover(point)

        def has_moved():
            """The compositor drops a wheel event that comes before it knows the new page."""
            self._mouse("mouseWheel", point, deltaX=0, deltaY=distance)
            self.settle()
            return self.evaluate(offset) != before
        wait_until(has_moved, "scrolling", timeout=30)
        self.settle()

    def press(self, *keys, modifier=None):
        """Each key is a character or a name; press(*"word") types."""
        for key in keys:
            text = "\r" if key == "Enter" else key if len(key) == 1 else ""
            details = {"key": key, "windowsVirtualKeyCode": KEY_CODES.get(key, 0),
                       "modifiers": MODIFIERS.get(modifier, 0)}
            self.call("Input.dispatchKeyEvent", type="keyDown", text=text, **details)
            self.call("Input.dispatchKeyEvent", type="keyUp", **details)

    def choose(self, selector, text):
        """Walks down a menu with the arrow keys."""
        menu = f"document.querySelector({json.dumps(selector)})"
        index = self.evaluate(f"[...{menu}.options].map(option => option.text)").index(text)
        self.evaluate(f"{menu}.focus()")
        self.press("Home", *["ArrowDown"] * index)
        self.evaluate(f"{menu}.blur()")

    def screenshot(self, path):
        Path(path).write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))


@contextmanager
def chromium():
    """Yields a Page. Chromium reads commands from descriptor 3 and answers on 4."""
    shell = Program("sh", arguments=("-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh"))
    as_root = ("--no-sandbox",) if os.geteuid() == 0 else ()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        with shell.start(require("chromium"), *FLAGS, *as_root, f"--user-data-dir={folder}", "about:blank",
                         text=False, stdin=subprocess.PIPE) as process:
            yield Page(process.stdin, process.stdout)
