/* The two PMUs, their sinks, and the device that plays steps into them. */
#include "stand_in.h"

#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/vmalloc.h>

enum {
    CPUS = 2,
    SINK_MEMORY = 8 << 20,
    MAX_STEPS = 1 << 18,
    ALIGNMENT = 16,
    IGNORE_PACKET = 0x70
};

static bool hides_threads;
module_param(hides_threads, bool, 0);
MODULE_PARM_DESC(hides_threads, "Context IDs are 0, as without CONFIG_PID_IN_CONTEXTIDR");
static ulong copy_aux;
module_param(copy_aux, ulong, 0);
MODULE_PARM_DESC(copy_aux,
                 "The address of perf_output_copy_aux, which is not exported; it enables AUX samples");

struct aux_area {
    void **pages;
    size_t size;
    bool overwrites;
};

struct unit {
    struct perf_output_handle handle;
    struct encoder encoder;
    struct sink sink;
    size_t run_size; /* that is in the AUX buffer already */
};

static struct pmu etm_pmu;
static struct pmu spe_pmu;
static struct unit units[CPUS];
static struct step *steps;
static size_t step_count;

static void *setup_aux(struct perf_event *event, void **pages, int count, bool overwrites)
{
    const u32 sink = event->attr.config2;
    if ((event->pmu == &etm_pmu && sink && sink >> 1 != SINK_TRBE >> 1) || count * PAGE_SIZE > SINK_MEMORY)
        return NULL;
    struct aux_area *area = kmalloc(sizeof *area, GFP_KERNEL);
    if (area)
        *area = (struct aux_area){pages, count * PAGE_SIZE, overwrites};
    return area;
}

static void free_aux(void *area)
{
    kfree(area);
}

static void write_aux(const struct aux_area *area, size_t position, u8 byte)
{
    u8 *page = area->pages[position % area->size / PAGE_SIZE];
    page[position % PAGE_SIZE] = byte;
}

static size_t room_of(struct unit *unit)
{
    const struct aux_area *area = perf_get_aux(&unit->handle);
    return area->overwrites ? unit->sink.size
                            : min(unit->sink.size, round_down(unit->handle.size, ALIGNMENT));
}

/* Moves the sink's trace to the AUX buffer. */
static void empty_sink(struct unit *unit)
{
    struct perf_output_handle *handle = &unit->handle;
    const struct aux_area *area = perf_get_aux(handle);
    struct sink *sink = &unit->sink;
    const size_t size = min(sink->written, room_of(unit));
    const size_t first = sink->stops_when_full ? 0 : sink->written - size;
    for (size_t at = 0; at < size; at++)
        write_aux(area, handle->head + at, sink->data[(first + at) % sink->size]);
    if (size < sink->written && !area->overwrites)
        perf_aux_output_flag(handle, PERF_AUX_FLAG_TRUNCATED | PERF_AUX_FLAG_COLLISION);
    if (area->overwrites)
        handle->head += size;
    unit->run_size += size;
    sink->written = 0;
}

/* TRBE and SPE start each run at an aligned address, and the kernel writes no record of the padding. */
static bool pad(struct perf_output_handle *handle, u8 padding)
{
    const struct aux_area *area = perf_get_aux(handle);
    const size_t size = -handle->head % ALIGNMENT;
    if (!area->overwrites && size >= handle->size)
        return false;
    for (size_t at = 0; at < size; at++)
        write_aux(area, handle->head + at, padding);
    if (area->overwrites)
        handle->head += size;
    else if (size)
        perf_aux_output_skip(handle, size);
    return true;
}

static void start(struct perf_event *event, int flags)
{
    (void)flags;
    struct unit *unit = &units[smp_processor_id()];
    event->hw.state = PERF_HES_STOPPED;
    const struct aux_area *area = perf_aux_output_begin(&unit->handle, event);
    if (!area)
        return;
    const bool is_etm = event->pmu == &etm_pmu;
    if (!pad(&unit->handle, is_etm ? IGNORE_PACKET : 0)) {
        perf_aux_output_flag(&unit->handle, PERF_AUX_FLAG_TRUNCATED);
        perf_aux_output_end(&unit->handle, 0);
        return;
    }
    if (is_etm)
        perf_aux_output_flag(&unit->handle, PERF_AUX_FLAG_CORESIGHT_FORMAT_RAW);
    unit->sink = (struct sink){unit->sink.data, area->size, 0, !area->overwrites};
    unit->encoder = (struct encoder){event, &unit->sink, .gives_thread_id = !hides_threads};
    unit->run_size = 0;
    event->hw.state = 0;
}

static void stop(struct perf_event *event, int flags)
{
    (void)flags;
    struct unit *unit = &units[smp_processor_id()];
    if (event->hw.state == PERF_HES_STOPPED)
        return;
    event->hw.state = PERF_HES_STOPPED;
    empty_sink(unit);
    unit->encoder.event = NULL;
    perf_aux_output_end(&unit->handle, unit->run_size);
}

static int add(struct perf_event *event, int flags)
{
    event->hw.state = PERF_HES_STOPPED;
    if (flags & PERF_EF_START)
        start(event, 0);
    return flags & PERF_EF_START && event->hw.state ? -EINVAL : 0;
}

static void do_nothing(struct perf_event *event)
{
    (void)event;
}

static int init_event(struct perf_event *event)
{
    if (event->attr.type != event->pmu->type)
        return -ENOENT;
    return event->pmu == &spe_pmu && event->attr.freq ? -EINVAL : 0;
}

static long snapshot_aux(struct perf_event *event, struct perf_output_handle *sample, unsigned long size)
{
    (void)event;
    struct unit *unit = &units[smp_processor_id()];
    empty_sink(unit);
    typeof(&perf_output_copy_aux) copy = (typeof(copy))copy_aux;
    return copy(&unit->handle, sample, unit->handle.head - size, unit->handle.head);
}

static long play(struct file *file, unsigned command, unsigned long segment)
{
    (void)file;
    if (command != PLAY_SEGMENT)
        return -ENOTTY;
    size_t first = 0;
    while (first < step_count && steps[first].segment != segment)
        first++;
    size_t end = first;
    while (end < step_count && steps[end].segment == segment)
        end++;
    guard(irqsave)();
    struct unit *unit = &units[smp_processor_id()];
    if (!unit->encoder.event)
        return 0;
    (unit->encoder.event->pmu == &etm_pmu ? encode_etm : encode_spe)(&unit->encoder, steps + first,
                                                                     end - first);
    if (unit->sink.stops_when_full && unit->sink.written > room_of(unit))
        stop(unit->handle.event, 0);
    return 0;
}

static ssize_t load_steps(struct file *file, const char __user *data, size_t size, loff_t *position)
{
    (void)file;
    const ssize_t taken = simple_write_to_buffer(steps, MAX_STEPS * sizeof *steps, position, data, size);
    step_count = *position / sizeof *steps;
    return taken ? taken : -ENOSPC;
}

static const struct file_operations device_operations = {
    .owner = THIS_MODULE, .write = load_steps, .unlocked_ioctl = play};
static struct miscdevice device = {MISC_DYNAMIC_MINOR, "trace_stand_in", &device_operations, .mode = 0666};

static struct pmu pmu_with(const struct attribute_group **groups)
{
    return (struct pmu){.module = THIS_MODULE,
                        .attr_groups = groups,
                        .capabilities = PERF_PMU_CAP_EXCLUSIVE | PERF_PMU_CAP_ITRACE,
                        .task_ctx_nr = perf_sw_context,
                        .event_init = init_event,
                        .add = add,
                        .del = stop,
                        .start = start,
                        .stop = stop,
                        .read = do_nothing,
                        .setup_aux = setup_aux,
                        .free_aux = free_aux};
}

static void unload(void)
{
    if (device.this_device)
        misc_deregister(&device);
    units_withdraw();
    if (etm_pmu.dev)
        perf_pmu_unregister(&etm_pmu);
    if (spe_pmu.dev)
        perf_pmu_unregister(&spe_pmu);
    vfree(steps);
    for (size_t cpu = 0; cpu < CPUS; cpu++)
        vfree(units[cpu].sink.data);
}

static int load(void)
{
    etm_pmu = pmu_with(etm_groups);
    etm_pmu.snapshot_aux = copy_aux ? snapshot_aux : NULL;
    spe_pmu = pmu_with(spe_groups);
    steps = vmalloc(MAX_STEPS * sizeof *steps);
    int result = steps && nr_cpu_ids == CPUS ? 0 : -ENOMEM;
    for (size_t cpu = 0; !result && cpu < CPUS; cpu++) {
        units[cpu].sink.data = vmalloc(SINK_MEMORY);
        result = units[cpu].sink.data ? 0 : -ENOMEM;
    }
    result = result ? result : perf_pmu_register(&etm_pmu, "cs_etm", -1);
    result = result ? result : perf_pmu_register(&spe_pmu, "arm_spe_0", -1);
    result = result ? result : units_publish(etm_pmu.dev);
    result = result ? result : misc_register(&device);
    if (result)
        unload();
    return result;
}

module_init(load);
module_exit(unload);
MODULE_DESCRIPTION("Plays known executions as CoreSight and SPE trace, for eprof's tests");
MODULE_LICENSE("Dual MIT/GPL");
