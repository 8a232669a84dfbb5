#include "record/hardware/preamble.h"

#include "base/clock.h"
#include "base/parse.h"
#include "decode/kernel/counter_clock.h"
#include "record/hardware/coresight.h"

void preamble_store_clock(struct catalog *catalog)
{
    /* The control page converts to the scheduler's clock, which is not the one that we sample by. */
    struct counter_clock clock = {.shift = 26};
    uint64_t rate;
    const uint64_t count = arch_host_counter(&rate);
    const uint64_t now = clock_now();
    if (!rate)
        return;
    clock.multiplier = ((NS_PER_SECOND << clock.shift) + rate / 2) / rate;
    clock.zero = now - counter_clock_time(&clock, count);
    counter_clock_store(catalog, &clock);
}

/* perf's second version of it, which has each CPU's model. */
static void describe_spe(const struct event_plan *events, struct buffer *out)
{
    enum {
        VERSION = 2,
        HEADER_WORDS = 4
    };
    cpu_set_t cpus;
    cpu_set_possible(&cpus);
    const uint64_t header[HEADER_WORDS] = {VERSION, HEADER_WORDS, events->traced->attr.type,
                                           CPU_COUNT(&cpus)};
    buffer_put(out, header, sizeof header);
    for (int cpu = -1; (cpu = cpu_set_next(&cpus, cpu)) >= 0;) {
        const uint64_t words[] = {UINT64_C(0x1010101010101010), cpu, 1, pmu_read_midr(cpu)};
        buffer_put(out, words, sizeof words);
    }
}

static enum status map_kernel_code(struct machine *machine, uint64_t start, uint64_t end, struct error *error)
{
    const struct image *image = image_set_kernel_image(machine_config(machine)->catalog->images, start);
    if (!image)
        return FAIL_NO_MEMORY(error);
    const struct event event = {.kind = EVENT_MAP, .cpu = NO_CPU, .map = {start, end, start, image->id}};
    return machine_emit(machine, &event, error);
}

static enum status map_kernel(struct machine *machine, struct error *error)
{
    TRY(map_kernel_code(machine, 0, UINT64_MAX, error));
    uint64_t start = 0;
    for (uint64_t end; image_set_next_module(machine_config(machine)->catalog->images, &start, &end);)
        TRY(map_kernel_code(machine, start, end, error));
    return STATUS_OK;
}

enum status preamble_emit(const struct event_plan *events, bool overwrites, struct machine *machine,
                          struct error *error)
{
    const bool is_coresight = event_aux_pmu(events->traced) == AUX_PMU_CORESIGHT;
    struct buffer info = {0};
    if (is_coresight)
        coresight_describe(&events->list, overwrites, &info);
    else
        describe_spe(events, &info);
    struct catalog *catalog = machine_config(machine)->catalog;
    preamble_store_clock(catalog);
    if (events->trial.ticks) {
        catalog_set_number(catalog, FACT_TRACE_TICKS, events->trial.ticks);
        catalog_set_number(catalog, FACT_TRACE_TICKS_AT, events->trial.time);
    }
    const struct event event = {
        .kind = EVENT_AUX_INFO,
        .cpu = NO_CPU,
        .aux_info = {is_coresight ? AUX_CORESIGHT : AUX_ARM_SPE, buffer_bytes(&info)}};
    const enum status status = info.failed ? FAIL_NO_MEMORY(error) : machine_emit(machine, &event, error);
    buffer_free(&info);
    TRY(status);
    return events->traced->attr.flags & ATTR_EXCLUDE_KERNEL ? STATUS_OK : map_kernel(machine, error);
}

/* In the order of their records, since the latest claim to a trace ID counts. */
static enum status repeat_hardware_ids(const struct etm_units *units, const struct event_sink *sink,
                                       struct error *error)
{
    for (uint64_t last = 0;;) {
        const struct etm_unit *next = NULL;
        VEC_EACH (unit, &units->all)
            if (unit->announcement > last && (!next || unit->announcement < next->announcement))
                next = unit;
        if (!next)
            return STATUS_OK;
        last = next->announcement;
        TRY(sink_accept(
            sink, &(struct event){EVENT_AUX_HW_ID, .cpu = next->cpu, .aux_hw_id = next->hardware_id}, error));
    }
}

static enum status repeat_mappings(const struct history *history, uint32_t pid, thread_id thread,
                                   const struct event_sink *sink, struct error *error)
{
    const uint32_t epoch = history_newest(history, pid);
    if (!epoch)
        return STATUS_OK;
    VEC_EACH (mapping, &history_space(history, epoch)->mappings) {
        const struct event event = {
            EVENT_MAP, thread, NO_CPU,
            .map = {mapping->start, mapping->end, mapping->offset, mapping->image->id}};
        TRY(sink_accept(sink, &event, error));
    }
    return STATUS_OK;
}

enum status preamble_repeat(const struct etm_recording *recording, const struct task_table *tasks,
                            const struct event_sink *sink, struct error *error)
{
    const struct history *history = &recording->history;
    const struct event info = {EVENT_AUX_INFO, .cpu = NO_CPU,
                               .aux_info = {AUX_CORESIGHT, buffer_bytes(&recording->units.info)}};
    TRY(sink_accept(sink, &info, error));
    TRY(repeat_hardware_ids(&recording->units, sink, error));
    TRY(repeat_mappings(history, KERNEL_PID, 0, sink, error));
    VEC_EACH (task, &tasks->tasks) {
        const uint32_t pid = (*task)->process->pid;
        if ((*task)->tid == pid || !tasks_find(tasks, pid))
            TRY(repeat_mappings(history, pid, task_thread(*task, history->catalog), sink, error));
    }
    return STATUS_OK;
}
