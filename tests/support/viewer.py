"""What the tests of the page read from it."""
FRAME_HEIGHT = 19
SELECTED_ROW = "main [aria-selected=true] .name"


def frame_point(page, across, depth):
    box = page.box("#flame canvas")
    return box["x"] + box["width"] * across, box["y"] + (depth + 0.5) * FRAME_HEIGHT


def frame_at(page, across, depth):
    """The name that the tooltip gives there, if any."""
    page.hover(frame_point(page, across, depth))
    return next(iter(page.texts("#tooltip b")), None)


def color_at(page, across, depth):
    return page.evaluate(f"""(canvas => [...canvas.getContext("2d").getImageData(
        canvas.width * {across}, {depth * FRAME_HEIGHT + 3}, 1, 1).data])(
        document.querySelector("#flame canvas"))""")


def drag_range(page, *places):
    page.drag(*(page.point("#timeline .graph", across=place) for place in places))


def table(page):
    """The rows in sight: (name, total, self)."""
    return [(cells[4], cells[0], cells[2]) for cells in page.rows("main [data-row]")]


def names(page):
    return [row[0] for row in table(page)]


def details(page):
    """By heading: the rows of the side panel."""
    return {cells[0]: cells[1:] for cells in page.rows("#details section")}


def samples(page):
    return int(page.text("#summary").split()[0].replace(",", ""))


def open_tab(page, name):
    page.click("#tabs button", name)


def type_into(page, selector, text, then="Enter"):
    page.click(selector, count=3)
    page.press(*text, then)


def scroll_top(page, selector):
    return page.evaluate(f"document.querySelector('{selector}').scrollTop")


def lane_point(page, thread, across, lane):
    """In a thread's row of the timeline; `lane` is "spans" or "states"."""
    graph, row = page.box("#timeline .graph"), page.box("#timeline [data-row]", thread)
    return graph["x"] + graph["width"] * across, row["top"] + 5 if lane == "spans" else row["bottom"] - 5


def color_of(page, selector, point):
    """Of the canvas there, as #rrggbb; None where nothing is drawn."""
    *parts, alpha = page.evaluate(f"""(canvas => [...canvas.getContext("2d").getImageData(
        {point[0]} - canvas.getBoundingClientRect().x, {point[1]} - canvas.getBoundingClientRect().y,
        1, 1).data])(document.elementsFromPoint{point}.find(e => e.matches("{selector} canvas")))""")
    return "#" + bytes(parts).hex() if alpha else None


def theme_color(page, name):
    return page.evaluate(f"themeColor('{name}')")
