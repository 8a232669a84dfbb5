#include "record/events/sample_options.h"
#include "record/events/survey.h"
#include "record/events/trial.h"

#include <stdio.h>
#include <time.h>
#include <unistd.h>

enum {
    MAX_COUNTERS = 64
};

/* An event of one PMU that is known to open, to which each trial adds one thing. */
struct subject {
    const struct pmu *pmu;
    struct perf_attr attr;
    struct placement where;
    unsigned highest_precise;
};

struct feature {
    const char *name;
    uint64_t bits;
};

static bool opens(const struct subject *subject, struct perf_attr attr)
{
    return trial_errno(&attr, subject->where) == 0;
}

static struct perf_attr with_precise(struct perf_attr attr, uint64_t level)
{
    attr.flags |= level << ATTR_PRECISE_SHIFT;
    return attr;
}

/* How many of `attr` can be open at once, as a group or each by itself. */
static int64_t count_slots(struct perf_attr attr, struct placement where, bool as_group)
{
    int fds[MAX_COUNTERS];
    size_t count = 0;
    while (count < MAX_COUNTERS && (fds[count] = trial_open(&attr, where)) >= 0) {
        where.group_fd = as_group ? fds[0] : -1;
        count++;
    }
    for (size_t i = count; i-- > 0;)
        close(fds[i]);
    return count == 0 || count == MAX_COUNTERS ? DOCUMENT_NO_NUMBER : (int64_t)count;
}

static int64_t count_counters(const struct subject *subject)
{
    /* Not cycles, which have a counter of their own. Any Arm PMU takes inst_retired by number. */
    struct perf_attr attr = subject->attr;
    if (subject->pmu->kind == PMU_CORE) {
        attr.type = PERF_TYPE_HARDWARE;
        attr.config = PERF_HW_BRANCH_MISSES;
    }
    if (!opens(subject, attr)) {
        attr.type = subject->pmu->type;
        attr.config = 0x08;
    }
    return count_slots(attr, subject->where, true);
}

static void put_filters(struct document_writer *out, const struct subject *subject)
{
    static const struct feature filters[] = {
        {"user", ATTR_EXCLUDE_USER}, {"kernel", ATTR_EXCLUDE_KERNEL}, {"hypervisor", ATTR_EXCLUDE_HV},
        {"idle", ATTR_EXCLUDE_IDLE}, {"host", ATTR_EXCLUDE_HOST},     {"guest", ATTR_EXCLUDE_GUEST},
    };
    struct buffer words = {0};
    for (size_t i = 0; i < COUNT_OF(filters); i++) {
        struct perf_attr attr = subject->attr;
        attr.flags |= filters[i].bits;
        if (opens(subject, attr))
            buffer_printf(&words, "%s ", filters[i].name);
    }
    document_words(out, "can_exclude", &words);
}

static void put_sample_types(struct document_writer *out, const struct subject *subject)
{
    /* By bit. */
    static const char *const names[] = {
        "ip",
        "tid",
        "time",
        "addr",
        "read",
        "callchain",
        "id",
        "cpu",
        "period",
        "stream_id",
        "raw",
        "branch_stack",
        "regs_user",
        "stack_user",
        "weight",
        "data_src",
        "identifier",
        "transaction",
        "regs_intr",
        "phys_addr",
        "aux",
        "cgroup",
        "data_page_size",
        "code_page_size",
        "weight_struct",
    };
    struct buffer words = {0};
    for (size_t bit = 0; bit < COUNT_OF(names); bit++) {
        struct perf_attr attr = subject->attr;
        attr.sample_type = BIT(bit);
        attr.flags |= attr.flags & ATTR_EXCLUDE_KERNEL ? ATTR_EXCLUDE_CALLCHAIN_KERNEL : 0;
        attr.branch_sample_type = BIT(bit) == SAMPLE_BRANCH_STACK ? BRANCH_ANY : 0;
        attr.sample_regs_user = BIT(bit) == SAMPLE_REGS_USER;
        attr.sample_regs_intr = BIT(bit) == SAMPLE_REGS_INTR;
        if (opens(subject, attr))
            buffer_printf(&words, "%s ", names[bit]);
    }
    document_words(out, "sample_types", &words);
}

static void put_flags(struct document_writer *out, const struct subject *subject)
{
    static const struct feature flags[] = {
        {"pinned", ATTR_PINNED},
        {"exclusive", ATTR_EXCLUSIVE},
        {"inherit", ATTR_INHERIT},
        {"mmap2", ATTR_MMAP2},
        {"use_clockid", ATTR_USE_CLOCKID},
        {"context_switch", ATTR_CONTEXT_SWITCH},
        {"write_backward", ATTR_WRITE_BACKWARD},
        {"namespaces", ATTR_NAMESPACES},
        {"ksymbol", ATTR_KSYMBOL},
        {"bpf_event", ATTR_BPF_EVENT},
        {"cgroup", ATTR_CGROUP},
        {"text_poke", ATTR_TEXT_POKE},
        {"build_id", ATTR_BUILD_ID},
        {"inherit_thread", ATTR_INHERIT | ATTR_INHERIT_THREAD},
        {"remove_on_exec", ATTR_REMOVE_ON_EXEC},
        {"sigtrap", ATTR_SIGTRAP | ATTR_REMOVE_ON_EXEC},
        {"defer_callchain", ATTR_DEFER_CALLCHAIN | ATTR_DEFER_OUTPUT},
    };
    struct buffer words = {0};
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        struct perf_attr attr = subject->attr;
        attr.flags |= flags[i].bits;
        attr.clockid = flags[i].bits == ATTR_USE_CLOCKID ? CLOCK_MONOTONIC : 0;
        if (opens(subject, attr))
            buffer_printf(&words, "%s ", flags[i].name);
    }
    struct perf_attr attr = subject->attr;
    attr.read_format = READ_LOST;
    buffer_text(&words, opens(subject, attr) ? "read_lost " : "");
    attr = subject->attr;
    attr.flags |= ATTR_INHERIT;
    attr.sample_type = SAMPLE_READ | SAMPLE_TID;
    buffer_text(&words, opens(subject, attr) ? "inherit_read " : "");
    attr = subject->attr;
    attr.type = PERF_TYPE_HARDWARE;
    attr.config = (uint64_t)subject->pmu->type << PERF_EXTENDED_TYPE_SHIFT;
    buffer_printf(&words, "%s",
                  subject->pmu->kind == PMU_CORE && opens(subject, attr) ? "extended_type" : "");
    document_words(out, "flags", &words);
}

static void put_branch_filters(struct document_writer *out, const struct subject *subject)
{
    struct buffer words = {0};
    for (size_t bit = 0; bit < BRANCH_FILTER_COUNT; bit++) {
        /* A filter that only qualifies needs a kind of branch beside it. */
        struct perf_attr attr = subject->attr;
        attr.sample_type = SAMPLE_BRANCH_STACK;
        attr.branch_sample_type = BIT(bit) | (BIT(bit) & BRANCH_KINDS ? 0 : BRANCH_ANY);
        if (opens(subject, attr))
            buffer_printf(&words, "%s ", branch_filter_names[bit]);
    }
    document_words(out, "branch_filters", &words);
}

static bool opens_with_registers(const struct subject *subject, uint64_t kind, uint64_t mask,
                                 unsigned precise)
{
    struct perf_attr attr = with_precise(subject->attr, precise);
    attr.sample_type = kind;
    *(kind == SAMPLE_REGS_USER ? &attr.sample_regs_user : &attr.sample_regs_intr) = mask;
    return opens(subject, attr);
}

static void put_registers(struct document_writer *out, const struct subject *subject, uint64_t kind)
{
    const struct arch *arch = kernel_arch();
    const uint64_t general = arch->general_registers;
    const uint64_t known = opens_with_registers(subject, kind, general, 0) ? general : 0;
    struct buffer plain = {0};
    struct buffer precise = {0};
    for (unsigned bit = 0; bit < 64; bit++) {
        const uint64_t mask = register_bits(arch, bit);
        if (!mask)
            continue;
        if (mask & known || opens_with_registers(subject, kind, mask, 0))
            buffer_printf(&plain, "%s ", arch->register_names[bit]);
        else if (subject->highest_precise &&
                 opens_with_registers(subject, kind, mask, subject->highest_precise))
            buffer_printf(&precise, "%s ", arch->register_names[bit]);
    }
    document_words(out, kind == SAMPLE_REGS_USER ? "user_regs" : "intr_regs", &plain);
    document_words(out, kind == SAMPLE_REGS_USER ? "user_regs_needing_precise" : "intr_regs_needing_precise",
                   &precise);
}

static void put_sampling(struct document_writer *out, struct subject subject)
{
    subject.attr.sample_period = 1000000;
    const bool samples = opens(&subject, subject.attr);
    document_flag(out, "samples", samples);
    if (!samples)
        return;
    /* Software events and some CPUs' counters accept every level, and ignore it. */
    const bool ignores_precise =
        subject.pmu->type == PERF_TYPE_SOFTWARE || kernel_arch()->ignores_precise_level;
    for (unsigned level = 1; !ignores_precise && level <= 3; level++)
        if (opens(&subject, with_precise(subject.attr, level)))
            subject.highest_precise = level;
    document_number(out, "highest_precise", subject.highest_precise);
    put_sample_types(out, &subject);
    put_branch_filters(out, &subject);
    put_registers(out, &subject, SAMPLE_REGS_USER);
    put_registers(out, &subject, SAMPLE_REGS_INTR);
    put_flags(out, &subject);
}

/* The names in one of the PMU's folders, with "=VALUE" if wanted. Nothing for an absent folder. */
static void put_folder(struct document_writer *out, const struct pmu *pmu, const char *folder,
                       const char *key, bool with_values)
{
    struct arena memory = {0};
    struct name_list names = {0};
    struct buffer words = {0};
    sysfs_list(&names, &memory, PMU_FOLDER "/%s/%s", pmu->name, folder);
    VEC_EACH (name, &names) {
        struct sysfs_line value;
        buffer_printf(&words, " %s", *name);
        if (with_values && sysfs_line(&value, PMU_FOLDER "/%s/%s/%s", pmu->name, folder, *name))
            buffer_printf(&words, "=%s", value.text);
    }
    if (names.count)
        document_words(out, key, &words);
    arena_free(&memory);
}

static bool opens_beside(const struct subject *leader, struct perf_attr member)
{
    struct placement where = leader->where;
    member.type = PERF_TYPE_SOFTWARE;
    member.sample_period = 1000000;
    member.flags = ATTR_EXCLUDE_KERNEL | ATTR_EXCLUDE_HV;
    where.group_fd = trial_open(&leader->attr, where);
    if (where.group_fd < 0)
        return false;
    const bool is_accepted = trial_errno(&member, where) == 0;
    close(where.group_fd);
    return is_accepted;
}

static void put_aux(struct document_writer *out, const struct subject *subject)
{
    struct perf_attr paused = subject->attr;
    paused.aux_action = AUX_ACTION_START_PAUSED;
    struct buffer words = {0};
    if (opens(subject, paused))
        buffer_printf(&words, "start_paused ");
    if (opens_beside(subject, (struct perf_attr){.aux_action = AUX_ACTION_PAUSE}))
        buffer_printf(&words, "pause_resume ");
    if (opens_beside(subject, (struct perf_attr){.sample_type = SAMPLE_AUX, .aux_sample_size = 4096}))
        buffer_printf(&words, "samples ");
    document_words(out, "aux", &words);
    document_number(out, "address_filters",
                    sysfs_number(0, PMU_FOLDER "/%s/nr_addr_filters", subject->pmu->name));
    put_folder(out, subject->pmu, "sinks", "sinks", false);
}

static void put_breakpoints(struct document_writer *out, const struct subject *subject)
{
    struct perf_attr attr = subject->attr;
    document_number(out, "data_slots", count_slots(attr, subject->where, false));
    attr.bp_type = BREAKPOINT_EXECUTE;
    attr.config2 = kernel_arch()->code_breakpoint_length;
    document_number(out, "code_slots", count_slots(attr, subject->where, false));
}

/* An event that the PMU is sure to have. False for those that need a place to fire at. */
static bool choose_event(const struct pmu *pmu, char *text, size_t size)
{
    if (pmu->type == PERF_TYPE_TRACEPOINT || !strcmp(pmu->name, "kprobe") || !strcmp(pmu->name, "uprobe"))
        return false;
    struct arena memory = {0};
    struct name_list events = {0};
    sysfs_list(&events, &memory, PMU_FOLDER "/%s/events", pmu->name);
    const char *first = events.count && pmu->kind != PMU_AUX ? events.items[0] : "";
    if (pmu->type == PERF_TYPE_SOFTWARE || pmu->type == PERF_TYPE_BREAKPOINT)
        snprintf(text, size, "%s", pmu->type == PERF_TYPE_SOFTWARE ? "cpu-clock" : "mem:0x10000/4:w");
    else if (pmu->kind == PMU_CORE)
        snprintf(text, size, "cycles");
    else
        snprintf(text, size, "%s/%s/", pmu->name, first);
    arena_free(&memory);
    return true;
}

static enum status find_subject(const char *event, struct subject *subject, struct error *error)
{
    struct event_list list = {0};
    enum status status = event_list_parse(&list, event, error);
    VEC_EACH (spec, &list.specs) {
        if (*spec->pmu && strcmp(spec->pmu, subject->pmu->name) != 0)
            CPU_ZERO(&spec->cpus);
        spec->attr.sample_period = subject->pmu->kind == PMU_AUX ? 1000000 : 0;
    }
    if (status == STATUS_OK)
        status = event_list_fit(&list, 0, NULL, error);
    VEC_EACH (spec, &list.specs)
        if (CPU_COUNT(&spec->cpus)) {
            subject->attr = spec->attr;
            subject->where = trial_placement(&spec->cpus, spec->is_cpu_wide ? -1 : 0);
        }
    event_list_free(&list);
    return status;
}

static void put_trials(struct document_writer *out, const struct pmu *pmu)
{
    struct subject subject = {.pmu = pmu};
    struct error error;
    char event[600];
    if (!choose_event(pmu, event, sizeof event))
        return;
    const enum status status = find_subject(event, &subject, &error);
    document_ability(out, "opens", status == STATUS_OK ? NULL : error.message);
    if (status != STATUS_OK)
        return;
    if (pmu->type == PERF_TYPE_BREAKPOINT) {
        put_breakpoints(out, &subject);
        return;
    }
    if (pmu->kind == PMU_CORE || pmu->kind == PMU_UNCORE)
        document_number(out, "counters", count_counters(&subject));
    put_filters(out, &subject);
    if (pmu->kind == PMU_AUX)
        put_aux(out, &subject);
    else
        put_sampling(out, subject);
}

static void put_pmu(struct document_writer *out, const struct pmu *pmu)
{
    static const char *const kinds[] = {
        [PMU_OTHER] = "other", [PMU_CORE] = "core", [PMU_UNCORE] = "uncore", [PMU_AUX] = "aux"};
    document_open(out, pmu->name);
    document_text(out, "kind", kinds[pmu->kind]);
    document_number(out, "type", pmu->type);
    document_cpus(out, "cpus", &pmu->cpus);
    put_folder(out, pmu, "format", "terms", false);
    put_folder(out, pmu, "caps", "caps", true);
    put_trials(out, pmu);
    document_close(out);
}

void survey_pmus(struct document_writer *out, const struct pmu_list *pmus)
{
    document_open(out, "pmus");
    VEC_EACH (pmu, &pmus->all)
        put_pmu(out, pmu);
    /* These need no sysfs. */
    const struct pmu fixed[] = {
        {"cpu", PERF_TYPE_RAW, PMU_CORE, pmus->possible_cpus},
        {"software", PERF_TYPE_SOFTWARE, PMU_OTHER, pmus->possible_cpus},
        {"breakpoint", PERF_TYPE_BREAKPOINT, PMU_OTHER, pmus->possible_cpus},
    };
    for (size_t i = 0; pmus->all.count == 0 && i < COUNT_OF(fixed); i++)
        put_pmu(out, &fixed[i]);
    document_close(out);
}
