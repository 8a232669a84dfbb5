/* Usage: show_top TRACE
 *
 * Plays a trace into the view of `eprof top`. The marker "redraw" redraws, and "restart" makes the catalog
 * look restarted. With a keyboard, it then takes keys until it is told to quit. */
#include "base/command.h"
#include "decode/input/input.h"
#include "report/verbs.h"

#include <poll.h>

static struct catalog catalog;
static struct live_consumer top;

static enum status play(void *context, const struct event *event, struct error *error)
{
    if (event->kind == EVENT_MARKER && strcmp(event->marker.text, "redraw") == 0)
        return top.flush(context, error);
    catalog.segment += event->kind == EVENT_MARKER;
    return sink_accept(&top.sink, event, error);
}

int main(int argc, char **argv)
{
    static const struct image_search search;
    struct error error = {"usage: show_top TRACE"};
    enum status status = argc == 2 ? catalog_init(&catalog, &search, &error) : STATUS_USAGE;
    if (status == STATUS_OK)
        status = top_open(&top, &catalog, &error);
    if (status == STATUS_OK)
        status = source_read(&(struct source){argv[1], .catalog = &catalog}, NULL, 0,
                             &(struct event_sink){play, top.context}, &error);
    while (status == STATUS_OK && top.input_fd >= 0 &&
           poll(&(struct pollfd){top.input_fd, POLLIN, 0}, 1, -1) == 1)
        status = top.tick(top.context, &error);
    if (top.close)
        top.close(top.context);
    if (status == STATUS_OK || status == STATUS_END)
        return 0;
    fprintf(stderr, "%s\n", error.message);
    return 1;
}
