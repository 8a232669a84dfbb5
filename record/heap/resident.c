#include "record/heap/resident.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/parse.h"

#include <stdio.h>

enum {
    MAX_SMAPS_SIZE = 64 << 20,
    LARGEST_GUARD = 128 << 10
};

enum part {
    ANONYMOUS,
    STACKS,
    FILES,
    PART_COUNT
};

struct region {
    uint64_t start;
    uint64_t end;
    bool is_guard;
    bool is_stack;
    bool is_ours;
};

static bool holds(struct bytes text, const char *word)
{
    return text.size && memmem(text.data, text.size, word, strlen(word));
}

/* A thread's stack has no name, but lies right above a few pages that cannot be touched. */
static struct region next_region(struct region last, struct cursor line)
{
    struct region region = {0};
    parse_hex(cursor_until(&line, '-'), &region.start);
    parse_hex(text_word(&line), &region.end);
    const bool is_closed = text_is(text_word(&line), "---p");
    for (int field = 0; field < 3; field++)
        text_word(&line);
    const struct bytes name = text_trim(cursor_bytes(&line, cursor_left(&line)));
    region.is_guard = is_closed && !name.size && region.end - region.start <= LARGEST_GUARD;
    region.is_stack = (name.size && name.data[0] == '[' && holds(name, "stack")) ||
                      (!name.size && last.is_guard && last.end == region.start);
    region.is_ours = holds(name, HEAP_RING_NAME);
    return region;
}

static void add_up(struct bytes smaps, uint64_t bytes[PART_COUNT])
{
    struct region region = {0};
    uint64_t resident = 0;
    for (struct cursor lines = cursor_over(smaps); cursor_left(&lines);) {
        const struct cursor line = cursor_over(cursor_until(&lines, '\n'));
        struct cursor words = line;
        const struct bytes key = text_word(&words);
        uint64_t kilobytes = 0;
        if (!holds(key, ":"))
            region = next_region(region, line);
        else if (text_is(key, "Rss:") && parse_number(text_word(&words), &kilobytes))
            resident = kilobytes * KIB;
        else if (text_is(key, "Anonymous:") && parse_number(text_word(&words), &kilobytes) &&
                 !region.is_ours) {
            bytes[region.is_stack ? STACKS : ANONYMOUS] += kilobytes * KIB;
            bytes[FILES] += resident - MIN_OF(resident, kilobytes * KIB);
        }
    }
}

enum status resident_read(struct machine *machine, uint32_t pid, struct error *error)
{
    static const char *const sensors[PART_COUNT] = {RESIDENT_ANONYMOUS, RESIDENT_STACKS, RESIDENT_FILES};
    char path[32];
    struct buffer smaps = {0};
    uint64_t bytes[PART_COUNT] = {0};
    snprintf(path, sizeof path, "/proc/%u/smaps", pid);
    const uint64_t now = clock_now();
    if (file_read(path, MAX_SMAPS_SIZE, &smaps, NULL) == STATUS_OK)
        add_up(buffer_bytes(&smaps), bytes);
    buffer_free(&smaps);
    struct task *task = tasks_find(machine_tasks(machine), pid);
    for (enum part part = 0; task && bytes[FILES] && part < PART_COUNT; part++)
        TRY(machine_emit(
            machine,
            &(struct event){EVENT_GAUGE, task_thread(task, machine_config(machine)->catalog), NO_CPU, now,
                            .gauge = {GAUGE_RESIDENT_BYTES, (int64_t)bytes[part], sensors[part]}},
            error));
    return STATUS_OK;
}
