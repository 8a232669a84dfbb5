/* A byte of options, an attr, then records, as a ring would give them. */
#include "decode/machine/machine.h"
#include "support/checked_sink.h"
#include "support/fuzz.h"

enum {
    ATTR_SIZE = 128
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor input = cursor_over((struct bytes){data, size});
    const uint8_t options = cursor_u8(&input);
    struct stream_config stream = {.name = "event", .role = options & 3, .kept_user_registers = 0x555};
    cursor_copy(&input, &stream.attr, ATTR_SIZE);
    struct catalog catalog;
    struct machine *machine = machine_create(&(struct machine_config){
        .catalog = &catalog,
        .sink = checked_sink_start(&catalog),
        .kernel = arch_by_id(bit_field(options, 2, 3)),
        .emit_mappings = true,
        .threads_attached_twice = bit_field(options, 5, 1),
    });
    machine_add_stream(machine, &stream, NULL);
    for (struct perf_record record; perf_next_record(&input, &record);) {
        if (record.type == 0)
            machine_next_segment(machine, NULL);
        machine_feed(machine, &record, NULL);
    }
    machine_finish(machine, UINT64_MAX, NULL);
    machine_destroy(machine);
    catalog_free(&catalog);
    return 0;
}
