#include "record/session/settings.h"

#include "base/parse.h"

#include <unistd.h>

enum {
    DEFAULT_FREQUENCY = 999,
    DEFAULT_HEAP_INTERVAL = 32 << 10,
    MAX_HEAP_INTERVAL = 128 << 20,
    MAX_STACK_COPY = 65528,
    MAX_RING_SIZE = 1 << 30,
    MAX_AUX_SIZE = 128 << 20, /* a run of trace must fit in one chunk */
    DEFAULT_AUX_SAMPLE = 4 << 10,
    MAX_AUX_SAMPLE = 60 << 10
};

#define TARGET(field) offsetof(struct target_settings, field)
#define SAMPLING(field) offsetof(struct sampling_settings, field)
#define DETAIL(field) offsetof(struct detail_settings, field)
#define ETM(field) offsetof(struct etm_record_settings, field)

const struct option_spec target_options[] = {
    {"pid", 'p', OPTION_TEXT_LIST, TARGET(processes), "PID,...",
     .help = "Running processes, by id or by name."},
    {"tid", 't', OPTION_TEXT_LIST, TARGET(threads), "TID,...", .help = "Running threads."},
    {"all-cpus", 'a', OPTION_FLAG, TARGET(all_cpus), .help = "Everything that runs, on every CPU."},
    {"cpu", 'C', OPTION_TEXT, TARGET(cpus), "CPUS",
     .help = "Everything on these CPUs, such as 0,4-7; with -p or -t, only those tasks."},
    {"no-inherit", 'i', OPTION_FLAG, TARGET(no_inherit), .help = "Do not follow new threads and processes."},
    {"inherit-threads", 0, OPTION_FLAG, TARGET(threads_only),
     .help = "Follow new threads, but not new processes."},
    {"duration", 0, OPTION_DURATION, TARGET(duration), "SECONDS", .min = 1, .max = UINT64_MAX / 4,
     .help = "Stop after sampling this long, and end the command."},
    {"delay", 'D', OPTION_MILLISECONDS, TARGET(delay_ms), "MS", .max = UINT32_MAX,
     .help = "Wait this many milliseconds, or a time such as 2s, before sampling."},
    {"paused", 0, OPTION_FLAG, TARGET(paused),
     .help = "Start paused. SIGUSR1 to eprof resumes, or pauses again."},
    {0},
};

const struct option_spec sampling_options[] = {
    {"event", 'e', OPTION_TEXT_LIST, SAMPLING(events), "EVENT,...",
     .help = "What to sample; see `eprof list`. The default is cycles, or cpu-clock without a PMU."},
    {"freq", 'F', OPTION_NUMBER, SAMPLING(frequency), "HZ", .min = 1, .max = 10000000,
     .help = "Samples a second. The default is 999."},
    {"count", 'c', OPTION_NUMBER, SAMPLING(period), "N", .min = 1, .max = INT64_MAX,
     .help = "Sample every N events instead."},
    {"call-graphs", 'g', OPTION_FLAG, SAMPLING(call_graphs),
     .help = "Record call stacks, which is the default."},
    {"call-graph", 0, OPTION_TEXT, SAMPLING(call_graph), "MODE",
     .help = "How to unwind: auto[,BYTES] (the default), fp[,defer], dwarf[,BYTES], full or none. BYTES is "
             "the size of the stack copy."},
    {"wall", 0, OPTION_FLAG, SAMPLING(wall),
     .help = "Sample every thread by the clock, running or not. Implies --call-graph full."},
    {"off-cpu", 0, OPTION_FLAG, SAMPLING(off_cpu),
     .help = "Also record the time that threads spend waiting, by stack, and who they wait for."},
    {"mmap-pages", 'm', OPTION_TEXT, SAMPLING(ring_size), "SIZE[,AUX]",
     .help = "Each CPU's ring, and its AUX buffer, in pages or with K or M."},
    {0},
};

const struct option_spec span_options[] = {
    {"span", 0, OPTION_TEXT_LIST, offsetof(struct span_settings, spans), "FUNCTION[@FILE]",
     .help = "Time every call of a function; or, as usdt:PROVIDER:BEGIN,END[@FILE], from one USDT probe to "
             "another. May be repeated. Takes root. Like the next two, it implies --off-cpu."},
    {"marks", 0, OPTION_FLAG, offsetof(struct span_settings, marks),
     .help = "Time the sections that the program marks with ATrace, or by writing to trace_marker."},
    {"syscalls", 0, OPTION_FLAG, offsetof(struct span_settings, syscalls),
     .help = "Time every system call, with its stack and its error."},
    {0},
};

const struct option_spec heap_options[] = {
    {"heap", 0, OPTION_OPTIONAL_TEXT, 0, "BYTES",
     .help = "Also sample the command's allocations, one in every BYTES on average. The default is 32K, and "
             "1 keeps every "
             "block."},
    {0},
};

const struct option_spec detail_options[] = {
    {"data", 'd', OPTION_FLAG, DETAIL(data_addresses),
     .help = "The data address and where in memory it was found."},
    {"weight", 'W', OPTION_FLAG, DETAIL(weights), .help = "The latency."},
    {"phys-data", 0, OPTION_FLAG, DETAIL(physical_addresses), .help = "The physical data address."},
    {"branch-any", 'b', OPTION_FLAG, DETAIL(any_branch), .help = "The last branches taken."},
    {"branch-filter", 'j', OPTION_TEXT, DETAIL(branch_filter), "KIND,...",
     .help = "The last branches of some kinds, such as any_call,u."},
    {"user-regs", 0, OPTION_OPTIONAL_TEXT, DETAIL(user_registers), "REG,...", .help = "The user registers."},
    {"intr-regs", 0, OPTION_OPTIONAL_TEXT, DETAIL(interrupt_registers), "REG,...",
     .help = "The registers at the interrupt."},
    {"switch-events", 0, OPTION_FLAG, DETAIL(switch_events), .help = "Context switches."},
    {"namespaces", 0, OPTION_FLAG, DETAIL(namespaces), .help = "Each new thread's namespaces."},
    {"all-cgroups", 0, OPTION_FLAG, DETAIL(cgroups), .help = "The cgroup, and the paths of new ones."},
    {0},
};

const struct option_spec etm_record_options[] = {
    {"etm", 0, OPTION_OPTIONAL_TEXT, ETM(mode), "counts",
     .help = "Trace every user instruction with CoreSight; -e cs_etm/TERMS/ has the finer settings. With "
             "counts, keep only how often each range and branch ran."},
    {"filter", 0, OPTION_TEXT_LIST, ETM(filters), "CODE,...",
     .help = "Trace only FUNCTION[@FILE], a whole FILE, or START-END[@FILE]. perf's filter syntax works too. "
             "Implies --etm."},
    {"snapshot", 'S', OPTION_OPTIONAL_TEXT, ETM(snapshot), "SIZE",
     .help = "Keep only each CPU's last SIZE of trace, by default 4M, and save it on SIGUSR2, a crash or the "
             "end."},
    {"trigger", 0, OPTION_TEXT, ETM(trigger), "FUNCTION[@FILE]",
     .help = "Save a snapshot when this function is called. Implies --snapshot."},
    {"trigger-limit", 0, OPTION_NUMBER, ETM(trigger_limit), "N", .min = 1,
     .help = "Heed the trigger N times. The default is 1."},
    {"aux-sample", 0, OPTION_OPTIONAL_TEXT, ETM(aux_sample), "SIZE",
     .help = "Keep only the last SIZE of trace before each sample, by default 4K."},
    {"per-thread", 0, OPTION_FLAG, ETM(per_thread),
     .help = "Give each thread a trace buffer, not each CPU. New threads are then not followed."},
    {"etm-flush-interval", 0, OPTION_MILLISECONDS, ETM(flush_ms), "MS", .max = UINT32_MAX,
     .help = "Also empty a sink that has been silent this long. By default it is emptied when it fills up, "
             "and with 0 never."},
    {0},
};

const char *const unwind_mode_names[] = {
    [UNWIND_AUTO] = "auto", [UNWIND_FP] = "fp",     [UNWIND_DWARF] = "dwarf",
    [UNWIND_FULL] = "full", [UNWIND_NONE] = "none",
};

static enum status parse_call_graph(struct record_plan *plan, const char *text, struct error *error)
{
    struct cursor cursor = cursor_over(bytes_of_string(text));
    const struct bytes name = cursor_until(&cursor, ',');
    const struct bytes extra = cursor_bytes(&cursor, cursor_left(&cursor));
    size_t mode = 0;
    while (mode < COUNT_OF(unwind_mode_names) && !text_is(name, unwind_mode_names[mode]))
        mode++;
    plan->mode = mode < COUNT_OF(unwind_mode_names) ? mode : UNWIND_NONE;
    plan->defers_chains = mode == UNWIND_FP && text_is(extra, "defer");
    if (mode < COUNT_OF(unwind_mode_names) && (!extra.size || plan->defers_chains))
        return STATUS_OK;
    if (mode != UNWIND_AUTO && mode != UNWIND_DWARF)
        return FAIL(
            error, STATUS_USAGE,
            "--call-graph cannot be '%s'; choose auto[,BYTES], fp[,defer], dwarf[,BYTES], full or none",
            text);
    uint64_t size;
    if (!parse_size(extra, &size) || size == 0 || size > 64 * KIB)
        return FAIL(error, STATUS_USAGE,
                    "the kernel copies 8 to %d bytes of stack, not '%.*s'; for more, use --call-graph full",
                    MAX_STACK_COPY, (int)extra.size, extra.data);
    plan->stack_size = MIN_OF(align_up(size, sizeof(uint64_t)), MAX_STACK_COPY);
    return STATUS_OK;
}

/* The kernel wants a power of two, of pages. */
static uint64_t buffer_size_for(uint64_t wanted)
{
    uint64_t size = sysconf(_SC_PAGESIZE);
    while (size < wanted && size < MAX_RING_SIZE)
        size *= 2;
    return size;
}

/* A bare number is pages. */
static bool parse_buffer_size(struct bytes text, uint64_t *size)
{
    uint64_t wanted = 0;
    if (!text.size)
        return true;
    if (parse_number(text, &wanted))
        wanted = MIN_OF(wanted, UINT32_MAX) * sysconf(_SC_PAGESIZE);
    else if (!parse_size(text, &wanted))
        return false;
    *size = buffer_size_for(wanted);
    return wanted && wanted <= MAX_RING_SIZE;
}

static enum status plan_sampling(struct record_plan *plan, struct error *error)
{
    const struct sampling_settings *sampling = &plan->settings->sampling;
    if (sampling->frequency.given && sampling->period.given)
        return FAIL(error, STATUS_USAGE, "-F and -c both set the sampling rate; give only one");
    if (!sampling->period.given)
        plan->frequency = sampling->frequency.given ? sampling->frequency.value : DEFAULT_FREQUENCY;
    plan->mode = sampling->wall ? UNWIND_FULL : UNWIND_AUTO;
    if (sampling->call_graph)
        TRY(parse_call_graph(plan, sampling->call_graph, error));
    if (sampling->wall && plan->mode != UNWIND_FULL)
        return FAIL(error, STATUS_USAGE, "--wall works only with --call-graph full; otherwise use --off-cpu");
    struct cursor sizes = cursor_over(bytes_of_string(sampling->ring_size ? sampling->ring_size : ""));
    if (!parse_buffer_size(cursor_until(&sizes, ','), &plan->ring_size) ||
        !parse_buffer_size(cursor_until(&sizes, 0), &plan->aux_size))
        return FAIL(error, STATUS_USAGE,
                    "-m takes a number of pages or a size up to 1G, such as 256 or 4M, not '%s'",
                    sampling->ring_size);
    return STATUS_OK;
}

static enum status plan_targets(struct record_plan *plan, struct error *error)
{
    const struct target_settings *target = &plan->settings->target;
    const bool names_tasks = target->processes.count || target->threads.count;
    if (names_tasks && target->all_cpus)
        return FAIL(error, STATUS_USAGE,
                    "-a records everything, and -p and -t only some tasks; give one or the other");
    if (target->no_inherit && target->threads_only)
        return FAIL(error, STATUS_USAGE,
                    "--no-inherit and --inherit-threads contradict each other; give only one");
    if (target->cpus && plan->follows_waits)
        return FAIL(error, STATUS_USAGE,
                    "under -C, a thread that runs on another CPU would seem to wait; drop -C, and choose "
                    "CPUs with `eprof report --cpu`");
    if (names_tasks)
        plan->scope = SCOPE_TARGETS;
    else if (target->all_cpus || target->cpus)
        plan->scope = SCOPE_SYSTEM;
    else if (!plan->command)
        return FAIL(error, STATUS_USAGE,
                    "there is nothing to record; give a command after --, or -p PID, or -a");
    plan->starts_paused = target->paused || target->delay_ms.value;
    plan->inherits = !target->no_inherit && !plan->settings->etm.per_thread;
    TRY(cpu_set_choose(target->cpus, &plan->cpus, error));
    VEC_EACH (text, &target->processes)
        TRY(targets_add_processes(&plan->targets, *text, error));
    VEC_EACH (text, &target->threads)
        TRY(targets_add_threads(&plan->targets, *text, error));
    return STATUS_OK;
}

bool record_plan_mentions(const struct record_plan *plan, const char *part)
{
    VEC_EACH (text, &plan->settings->sampling.events)
        if (strstr(*text, part))
            return true;
    return false;
}

bool record_plan_keeps_switches(const struct record_plan *plan)
{
    return plan->follows_waits || plan->settings->detail.switch_events;
}

const char *record_plan_program(const struct record_plan *plan, char space[static 32])
{
    if (plan->scope != SCOPE_TARGETS)
        return plan->scope == SCOPE_COMMAND ? plan->command[0] : NULL;
    snprintf(space, 32, "/proc/%u/exe", plan->targets.items[0].pid);
    return space;
}

static enum status choose_etm_mode(struct record_plan *plan, struct error *error)
{
    const struct etm_record_settings *etm = &plan->settings->etm;
    const bool counts = etm->mode && *etm->mode;
    const bool snapshots = etm->snapshot || etm->trigger;
    const bool in_samples = etm->aux_sample || record_plan_mentions(plan, "aux-sample-size");
    if (counts && strcmp(etm->mode, "counts") != 0)
        return FAIL(error, STATUS_USAGE,
                    "--etm cannot be '%s'; give --etm or --etm=counts, and terms as -e cs_etm/TERMS/",
                    etm->mode);
    if (counts + snapshots + in_samples > 1)
        return FAIL(
            error, STATUS_USAGE,
            "--etm=counts, --snapshot and --aux-sample each say what to keep of the trace; give only one");
    if (counts || snapshots)
        plan->etm = counts ? ETM_COUNTS : ETM_SNAPSHOTS;
    else if (in_samples)
        plan->etm = ETM_IN_SAMPLES;
    else if (etm->mode || etm->filters.count || record_plan_mentions(plan, "cs_etm"))
        plan->etm = ETM_CONTINUOUS;
    return STATUS_OK;
}

static enum status plan_etm_sizes(struct record_plan *plan, struct error *error)
{
    const struct etm_record_settings *etm = &plan->settings->etm;
    uint64_t size = DEFAULT_AUX_SAMPLE;
    if (etm->aux_sample && *etm->aux_sample &&
        (!parse_size(bytes_of_string(etm->aux_sample), &size) || !size || size > MAX_AUX_SAMPLE))
        return FAIL(error, STATUS_USAGE, "--aux-sample takes a size of at most 60K, not '%s'",
                    etm->aux_sample);
    plan->aux_sample_size = etm->aux_sample ? size : 0;
    if (etm->snapshot && *etm->snapshot) {
        if (!parse_size(bytes_of_string(etm->snapshot), &size) || !size)
            return FAIL(error, STATUS_USAGE, "--snapshot takes a size such as 512K or 16M, not '%s'",
                        etm->snapshot);
        plan->aux_size = buffer_size_for(size);
    }
    if (plan->aux_size > MAX_AUX_SIZE)
        return FAIL(error, STATUS_USAGE, "a trace buffer holds at most 128M; choose a smaller one");
    return STATUS_OK;
}

static enum status plan_etm(struct record_plan *plan, struct error *error)
{
    const struct etm_record_settings *etm = &plan->settings->etm;
    TRY(choose_etm_mode(plan, error));
    if (plan->etm == ETM_OFF && (etm->per_thread || etm->flush_ms.given))
        return FAIL(error, STATUS_USAGE,
                    "--per-thread and --etm-flush-interval are for instruction trace; add --etm");
    if (etm->trigger_limit.given && !etm->trigger)
        return FAIL(error, STATUS_USAGE, "--trigger-limit needs a --trigger FUNCTION");
    if ((etm->trigger && plan->scope == SCOPE_SYSTEM) ||
        (etm->per_thread && (plan->scope == SCOPE_SYSTEM || plan->settings->target.cpus)))
        return FAIL(error, STATUS_USAGE,
                    "%s follows threads, not CPUs; give a command or -p in place of -a or -C",
                    etm->per_thread ? "--per-thread" : "--trigger");
    return plan_etm_sizes(plan, error);
}

static enum status plan_heap(struct record_plan *plan, struct error *error)
{
    const char *text = plan->settings->heap;
    uint64_t interval = DEFAULT_HEAP_INTERVAL;
    if (!text)
        return STATUS_OK;
    if (*text && (!parse_size(bytes_of_string(text), &interval) || !interval || interval > MAX_HEAP_INTERVAL))
        return FAIL(error, STATUS_USAGE, "--heap takes a size from 1 to 128M, as in --heap=4K, not '%s'",
                    text);
    if (plan->scope == SCOPE_TARGETS || !plan->command)
        return FAIL(error, STATUS_USAGE,
                    "the heap of a running process cannot be seen, since a library must be preloaded; start "
                    "the program "
                    "under `eprof --heap -- COMMAND`, or sample page faults with -e page-faults");
    if (!plan->inherits || plan->settings->target.threads_only)
        return FAIL(
            error, STATUS_USAGE,
            "--heap follows every thread and process; drop --no-inherit, --inherit-threads or --per-thread");
    plan->heap_interval = interval;
    return STATUS_OK;
}

enum status record_plan_make(struct record_plan *plan, const struct record_settings *settings,
                             char *const *command, struct error *error)
{
    *plan = (struct record_plan){.settings = settings, .command = command && *command ? command : NULL};
    const struct span_settings *span = &settings->span;
    plan->has_spans = span->spans.count || span->marks || span->syscalls;
    TRY(flight_plan_make(&plan->flight, &settings->flight, plan->has_spans, error));
    plan->follows_waits = settings->sampling.off_cpu || plan->has_spans || plan->flight.longest_wait;
    TRY(plan_sampling(plan, error));
    TRY(plan_targets(plan, error));
    TRY(plan_etm(plan, error));
    TRY(plan_heap(plan, error));
    if (plan->flight.keep && plan->etm != ETM_OFF && plan->etm != ETM_SNAPSHOTS)
        return FAIL(error, STATUS_USAGE,
                    "--keep cannot hold a whole instruction trace; give --snapshot for its last part");
    return STATUS_OK;
}

void record_plan_free(struct record_plan *plan)
{
    VEC_FREE(&plan->targets);
    flight_plan_free(&plan->flight);
}
