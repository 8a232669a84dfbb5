/* A scripted kernel behind the seam of record/kernel.h. Include this in one file of a program, whose link
 * then leaves out the real seam. (In a support library it would replace the seam for every test.)
 *
 * $SCRIPTED_ROOT stands for /. Its file `rules` decides each open: the first line whose conditions all hold
 * gives the answer, and without one the open succeeds.
 *
 *     CONDITION... -> ERRNO
 *     CONDITION... -> 0 VALUE ENABLED RUNNING      what reading the descriptor gives
 *
 * A condition is FIELD OPERATOR NUMBER without spaces: = equals, ! differs, > is above, < is below,
 * & has one of these bits, ~ has none of them. Each open adds a line to the file `opens`. */
#pragma once

#include "base/parse.h"
#include "record/events/kernel.h"
#include "record/events/sysfs.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    SCRIPTED_MAX_FD = 4096,
    SCRIPTED_READS = 64
};

struct scripted_field {
    const char *name;
    uint64_t value;
};

/* By descriptor. The inode tells whether the descriptor still is that event. */
static struct {
    uint32_t type;
    ino_t inode;
    ino_t leader;
} scripted_events[SCRIPTED_MAX_FD];

const char *kernel_root(void)
{
    const char *root = getenv("SCRIPTED_ROOT");
    return root ? root : "/nonexistent";
}

static bool scripted_holds(struct bytes condition, const struct scripted_field *fields)
{
    for (; fields->name; fields++) {
        struct cursor cursor = cursor_over(condition);
        uint64_t number;
        const bool is_named = text_is(cursor_bytes(&cursor, strlen(fields->name)), fields->name);
        const uint8_t sign = cursor_u8(&cursor);
        if (!is_named || !strchr("=!><&~", sign) ||
            !parse_number(cursor_bytes(&cursor, cursor_left(&cursor)), &number))
            continue;
        if (sign == '=' || sign == '!')
            return (fields->value == number) == (sign == '=');
        if (sign == '&' || sign == '~')
            return ((fields->value & number) != 0) == (sign == '&');
        return sign == '>' ? fields->value > number : fields->value < number;
    }
    abort();
}

/* answer[0] is the errno, and the rest a reading. */
static void scripted_answer(const struct scripted_field *fields, uint64_t answer[4])
{
    struct buffer rules = {0};
    sysfs_read(&rules, "/rules");
    bool matches = false;
    for (struct cursor lines = cursor_over(buffer_bytes(&rules)); cursor_left(&lines) && !matches;) {
        struct cursor line = cursor_over(cursor_until(&lines, '\n'));
        matches = true;
        for (struct bytes word; !text_is(word = text_word(&line), "->");)
            matches &= scripted_holds(word, fields);
        for (size_t i = 0; matches && i < 4; i++)
            parse_number(text_word(&line), &answer[i]);
    }
    buffer_free(&rules);
}

static void scripted_log(const struct scripted_field *fields, uint64_t cause)
{
    char path[1024];
    snprintf(path, sizeof path, "%s/opens", kernel_root());
    FILE *log = fopen(path, "ae");
    if (!log)
        return;
    for (; fields->name; fields++)
        fprintf(log, "%s=%" PRIu64 " ", fields->name, fields->value);
    fprintf(log, "errno=%" PRIu64 "\n", cause);
    fclose(log);
}

static int scripted_descriptor(const uint64_t reading[3])
{
    const int fd = memfd_create("event", MFD_CLOEXEC);
    const size_t size = 3 * sizeof *reading;
    if (fd < 0 || fd >= SCRIPTED_MAX_FD)
        abort();
    for (size_t i = 0; i < SCRIPTED_READS; i++)
        if (pwrite(fd, reading, size, i * size) < 0)
            abort();
    return fd;
}

static ino_t scripted_inode(int fd)
{
    struct stat info;
    return fstat(fd, &info) == 0 ? info.st_ino : 0;
}

static uint64_t scripted_group_size(int group_fd)
{
    uint64_t size = 0;
    for (int fd = 0; group_fd >= 0 && fd < SCRIPTED_MAX_FD; fd++)
        size += scripted_events[fd].leader == scripted_events[group_fd].inode &&
                scripted_events[fd].inode == scripted_inode(fd);
    return size;
}

int kernel_open_event(const struct perf_attr *attr, int pid, int cpu, int group_fd)
{
    const struct scripted_field fields[] = {
        {"type", attr->type},
        {"config", attr->config},
        {"event", attr->config & UINT32_MAX},
        {"extended_type", attr->config >> PERF_EXTENDED_TYPE_SHIFT},
        {"config3", attr->config3},
        {"period", attr->sample_period},
        {"sample_type", attr->sample_type},
        {"read_format", attr->read_format},
        {"flags", attr->flags},
        {"precise", bit_field(attr->flags, ATTR_PRECISE_SHIFT, 2)},
        {"branch_type", attr->branch_sample_type},
        {"user_regs", attr->sample_regs_user},
        {"intr_regs", attr->sample_regs_intr},
        {"max_stack", attr->sample_max_stack},
        {"aux_action", attr->aux_action},
        {"whole_cpu", pid < 0},
        {"pid", MAX_OF(pid, 0)},
        {"cpus", cpu < 0 ? 0 : BIT(cpu % 64)},
        {"group_size", scripted_group_size(group_fd) + 1},
        {"leader_type", group_fd < 0 ? attr->type : scripted_events[group_fd].type},
        {0},
    };
    uint64_t answer[4] = {0};
    scripted_answer(fields, answer);
    scripted_log(fields, answer[0]);
    if (answer[0])
        return -(int)answer[0];
    const int fd = scripted_descriptor(answer + 1);
    scripted_events[fd].type = attr->type;
    scripted_events[fd].inode = scripted_inode(fd);
    scripted_events[fd].leader = scripted_inode(group_fd < 0 ? fd : group_fd);
    return fd;
}
