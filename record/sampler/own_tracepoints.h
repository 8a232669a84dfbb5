/* The tracepoints that eprof opens for its own ends: wakers, spans, arguments and crashes. Each has a role in
 * the machine, and gives no samples of its own. */
#pragma once

#include "record/spans/uprobe_events.h"

enum {
    MAX_OWN_TRACEPOINTS = 10
};

/* A zeroed one has none. */
struct own_tracepoints {
    size_t first; /* the index of the first in the list of events */
    size_t count;
    enum stream_role roles[MAX_OWN_TRACEPOINTS];
    /* An idle event on each. Closing a tracepoint's last event waits for every CPU, as each trial would. */
    int held[MAX_OWN_TRACEPOINTS];
    struct probe_plan probes;
    struct uprobe_events uprobes;
};

/* Appends them to the list. What the user asked for by name must be there; the rest is left out with a note.
 */
enum status own_tracepoints_add(struct own_tracepoints *own, struct event_list *list,
                                const struct record_plan *plan, const struct notifier *notifier,
                                struct error *error);
/* Call it once the events are closed. */
void own_tracepoints_free(struct own_tracepoints *own);

static inline bool role_needs_call_graph(enum stream_role role)
{
    return role == STREAM_WAKINGS || role == STREAM_SYSCALL_ENTRIES;
}
