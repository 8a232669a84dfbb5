#include "record/memory.h"

#include "base/macros.h"
#include "base/parse.h"
#include "record/events/sysfs.h"

static uint64_t available_memory(void)
{
    struct buffer content = {0};
    sysfs_read(&content, "/proc/meminfo");
    struct cursor words = cursor_over(buffer_bytes(&content));
    while (cursor_left(&words) && !text_is(text_word(&words), "MemAvailable:"))
        continue;
    uint64_t kib = 0;
    const bool is_known = parse_number(text_word(&words), &kib);
    buffer_free(&content);
    return is_known ? kib * KIB : UINT64_MAX;
}

/* The limits of a cgroup's ancestors bind it too. A container may see its own cgroup at the mount's root. */
static uint64_t lowest_limit(const char *mount, struct bytes path, const char *file)
{
    uint64_t lowest = UINT64_MAX;
    for (size_t size = 0; size <= path.size; size++) {
        if (size < path.size && path.data[size] != '/')
            continue;
        const int64_t limit = sysfs_number(0, "%s%.*s/%s", mount, (int)size, path.data, file);
        lowest = limit > 0 ? MIN_OF(lowest, (uint64_t)limit) : lowest;
    }
    return lowest;
}

uint64_t memory_allowance(void)
{
    static const struct {
        const char *controller; /* as /proc/self/cgroup names it; version 2 has no name */
        const char *mount;
        const char *file;
    } limits[] = {
        {"", "/sys/fs/cgroup", "memory.max"},
        {"", "/sys/fs/cgroup", "memory.high"},
        {"memory", "/sys/fs/cgroup/memory", "memory.limit_in_bytes"},
        {"memory", "/dev/memcg", "memory.limit_in_bytes"},
    };
    uint64_t allowance = available_memory();
    struct buffer content = {0};
    sysfs_read(&content, "/proc/self/cgroup");
    for (struct cursor lines = cursor_over(buffer_bytes(&content)); cursor_left(&lines);) {
        struct cursor line = cursor_over(cursor_until(&lines, '\n'));
        cursor_until(&line, ':');
        const struct bytes controller = cursor_until(&line, ':');
        const struct bytes path = cursor_bytes(&line, cursor_left(&line));
        for (size_t i = 0; i < COUNT_OF(limits); i++) {
            if (!text_is(controller, limits[i].controller))
                continue;
            const uint64_t limit = lowest_limit(limits[i].mount, path, limits[i].file);
            allowance = MIN_OF(allowance, limit);
        }
    }
    buffer_free(&content);
    return allowance;
}
