#include "record/events/names.h"

#include "base/parse.h"
#include "decode/kernel/event_names.h"
#include "record/events/kernel.h"
#include "record/events/tracefs.h"

#include <stdio.h>
#include <strings.h>

/* By the kernel's numbers: the spellings of each part of a cache event's name, the usual one first. */
static const char *const caches[] = {
    "L1-dcache l1-d l1d L1-data", "L1-icache l1-i l1i L1-instruction", "LLC L2", "dTLB d-tlb Data-TLB",
    "iTLB i-tlb Instruction-TLB", "branch branches bpu btb bpc",       "node",
};
static const char *const cache_operations[] = {
    "load loads read",
    "store stores write",
    "prefetch prefetches speculative-read speculative-load",
};
static const char *const cache_results[] = {"refs reference ops access", "misses miss"};

static enum status walk_table(const char *const (*names)[2], size_t count, struct event_name entry,
                              const struct name_visitor *visitor)
{
    for (entry.config = 0; entry.config < count; entry.config++) {
        entry.name = names[entry.config][0];
        entry.other_name = names[entry.config][1];
        TRY(visitor->visit(visitor->context, &entry));
    }
    return STATUS_OK;
}

static enum status walk_caches(const struct name_visitor *visitor)
{
    static const char *const endings[][2] = {
        {"loads", "load-misses"}, {"stores", "store-misses"}, {"prefetches", "prefetch-misses"}};
    char name[48];
    struct event_name entry = {.kind = NAME_CACHE, .name = name, .type = PERF_TYPE_HW_CACHE};
    for (size_t cache = 0; cache < COUNT_OF(caches); cache++)
        for (size_t i = 0; i < 2 * COUNT_OF(endings); i++) {
            snprintf(name, sizeof name, "%.*s-%s", (int)strcspn(caches[cache], " "), caches[cache],
                     endings[i / 2][i % 2]);
            entry.config = cache | i / 2 << 8 | i % 2 << 16;
            TRY(visitor->visit(visitor->context, &entry));
        }
    return STATUS_OK;
}

static enum status walk_raw(const struct name_visitor *visitor)
{
    const struct architectural_events *events = kernel_arch()->events;
    char name[48];
    struct event_name entry = {.kind = NAME_RAW, .name = name, .type = PERF_TYPE_RAW};
    for (size_t i = 0; events && events->runs[i].names; i++) {
        struct cursor names = cursor_over(bytes_of_string(events->runs[i].names));
        for (entry.config = events->runs[i].first; cursor_left(&names); entry.config++) {
            const struct bytes word = cursor_until(&names, ' ');
            snprintf(name, sizeof name, "%.*s", (int)word.size, word.data);
            if (!text_is(word, "-"))
                TRY(visitor->visit(visitor->context, &entry));
        }
    }
    return STATUS_OK;
}

static enum status walk_sysfs(const struct pmu_list *pmus, struct arena *memory,
                              const struct name_visitor *visitor)
{
    VEC_EACH (pmu, &pmus->all) {
        struct name_list names = {0};
        sysfs_list(&names, memory, PMU_FOLDER "/%s/events", pmu->name);
        VEC_EACH (name, &names) {
            /* NAME.scale and the like describe NAME. */
            const struct event_name entry = {.kind = NAME_SYSFS, .name = *name, .pmu = pmu};
            if (!strchr(*name, '.'))
                TRY(visitor->visit(visitor->context, &entry));
        }
    }
    return STATUS_OK;
}

static enum status walk_tracepoints(struct arena *memory, const struct name_visitor *visitor)
{
    const char *folder;
    struct name_list systems = {0};
    if (tracefs_find(&folder, NULL) == STATUS_OK)
        sysfs_list(&systems, memory, "%s", folder);
    VEC_EACH (system, &systems) {
        struct name_list names = {0};
        sysfs_list(&names, memory, "%s/%s", folder, *system);
        VEC_EACH (name, &names) {
            char full[520];
            snprintf(full, sizeof full, "%s:%s", *system, *name);
            const struct event_name entry = {.kind = NAME_TRACEPOINT, .name = full};
            if (strcmp(*name, "enable") != 0 && strcmp(*name, "filter") != 0)
                TRY(visitor->visit(visitor->context, &entry));
        }
    }
    return STATUS_OK;
}

enum status event_names_walk(enum name_kind kind, const struct pmu_list *pmus,
                             const struct name_visitor *visitor)
{
    switch (kind) {
    case NAME_HARDWARE:
        return walk_table(hardware_event_names, COUNT_OF(hardware_event_names),
                          (struct event_name){.kind = kind, .type = PERF_TYPE_HARDWARE}, visitor);
    case NAME_SOFTWARE:
        return walk_table(software_event_names, COUNT_OF(software_event_names),
                          (struct event_name){.kind = kind, .type = PERF_TYPE_SOFTWARE}, visitor);
    case NAME_CACHE:
        return walk_caches(visitor);
    case NAME_RAW:
        return walk_raw(visitor);
    default: {
        struct arena memory = {0};
        const enum status status =
            kind == NAME_SYSFS ? walk_sysfs(pmus, &memory, visitor) : walk_tracepoints(&memory, visitor);
        arena_free(&memory);
        return status;
    }
    }
}

/* `context` is an entry that holds the wanted name. */
static enum status stop_at_name(void *context, const struct event_name *entry)
{
    struct event_name *wanted = context;
    if (strcasecmp(entry->name, wanted->name) != 0 &&
        (!entry->other_name || strcasecmp(entry->other_name, wanted->name) != 0))
        return STATUS_OK;
    *wanted = (struct event_name){.kind = entry->kind, .type = entry->type, .config = entry->config};
    return STATUS_END;
}

static bool find_in(enum name_kind kind, const char *name, struct event_name *found)
{
    *found = (struct event_name){.name = name};
    return event_names_walk(kind, NULL, &(struct name_visitor){stop_at_name, found}) == STATUS_END;
}

/* Takes one spelling, and the dash after it, from the front of `text`. Gives its row, or -1. */
static int take_part(const char **text, const char *const *rows, size_t count)
{
    for (size_t row = 0; row < count; row++)
        for (const char *word = rows[row]; *word; word += strspn(word, " ")) {
            const size_t length = strcspn(word, " ");
            if (strncasecmp(*text, word, length) == 0 && strchr("-", (*text)[length])) {
                *text += length + ((*text)[length] == '-');
                return (int)row;
            }
            word += length;
        }
    return -1;
}

bool generic_event_find(const char *name, struct event_name *found)
{
    if (find_in(NAME_HARDWARE, name, found) || find_in(NAME_SOFTWARE, name, found))
        return true;
    const int cache = take_part(&name, caches, COUNT_OF(caches));
    const int operation = take_part(&name, cache_operations, COUNT_OF(cache_operations));
    const int result = take_part(&name, cache_results, COUNT_OF(cache_results));
    *found = (struct event_name){.kind = NAME_CACHE, .type = PERF_TYPE_HW_CACHE};
    found->config = MAX_OF(cache, 0) | MAX_OF(operation, 0) << 8 | MAX_OF(result, 0) << 16;
    return cache >= 0 && !*name;
}

bool raw_event_find(const char *name, uint64_t *number)
{
    struct event_name found;
    const bool is_known = find_in(NAME_RAW, name, &found);
    *number = found.config;
    return is_known;
}
