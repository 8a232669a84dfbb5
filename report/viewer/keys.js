// The keys that work in every view.

/** Takes back one narrowing at a time. */
function stepBack() {
    if (state.query) update({ query: "" });
    else if (!byId("unzoom").hidden) unzoom();
    else if (state.tab === "calls" && state.calls) update({ calls: null });
    else if (state.focus) update({ focus: 0 });
    else if (`${state.range}` !== `${state.window}`) update({ range: state.window });
    else if (state.window) update({ range: null, window: null });
    else if (state.threads.length) update({ threads: [] });
    else update({ selected: 0, frame: [], episode: -1 });
}

/** Gives whether it used the key. @param {KeyboardEvent} event */
function handleKey(event) {
    const { key } = event;
    const target = /** @type {HTMLElement} */ (event.target);
    byId("tooltip").hidden = true;
    if (event.altKey) return false;
    if (target.id === "search" && ["Enter", "Escape"].includes(key)) {
        if (key === "Escape") update({ query: "" });
        else stepToMatch(event.shiftKey ? -1 : 1);
        byId(state.tab).focus();
        return true;
    }
    if (target.closest("input:not([type=checkbox]), select, dialog")) return false;
    const isCommand = event.ctrlKey || event.metaKey;
    if (target.id === "timeline" && !(isCommand && key.startsWith("Arrow")) && timeline.onKey(event))
        return true;
    if (isCommand) return false;
    if ((target.id === state.tab || target === document.body) && views.get(state.tab)?.onKey?.(event))
        return true;
    const button = {
        t: "theme",
        i: "invert",
        l: "lines",
        z: "magnify",
        p: "peak",
        n: "next",
        N: "previous",
        "?": "help",
    }[key];
    const tab = shownTabs()[Number(key) - 1];
    if (button && !byId(button).closest("[hidden]")) byId(button).click();
    else if (key === "Escape") stepBack();
    else if (key === "f" && !profile.changes) toggleFocus();
    else if (key === "c") copyName();
    else if (key === "/") control("search").select();
    else if (key === "0") byId("timeline").focus();
    else if (tab) showTab(tab);
    else return false;
    return true;
}
