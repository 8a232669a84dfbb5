/* Lines of trace_pipe, which threads 1 and 2 may have written. */
#include "decode/kernel/ftrace_line.h"
#include "decode/machine/machine.h"
#include "support/checked_sink.h"
#include "support/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct catalog catalog;
    struct machine *machine = machine_create(&(struct machine_config){
        .catalog = &catalog, .sink = checked_sink_start(&catalog), .kernel = arch_host()});
    tasks_get(machine_tasks(machine), 1, 2);
    for (struct cursor lines = cursor_over((struct bytes){data, size}); cursor_left(&lines);) {
        struct ftrace_line line;
        if (!ftrace_line_parse(cursor_until(&lines, '\n'), &line))
            machine_next_segment(machine, NULL);
        else if (line.lost)
            machine_lose_spans(machine, &(struct event){EVENT_LOST, .lost.count = line.lost}, NULL);
        else
            machine_mark(machine, &line.origin, line.text, NULL);
    }
    machine_finish(machine, UINT64_MAX, NULL);
    machine_destroy(machine);
    catalog_free(&catalog);
    return 0;
}
