#include "record/proc.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/parse.h"
#include "record/events/sysfs.h"
#include "record/targets.h"

#include <limits.h>
#include <stdio.h>
#include <sys/sysmacros.h>
#include <unistd.h>

enum {
    MAX_PROC_FILE = 256 << 20
};

static uint64_t number_of(struct bytes text)
{
    uint64_t value;
    return parse_number(text, &value) ? value : 0;
}

static uint64_t hex_of(struct bytes text)
{
    uint64_t value;
    return parse_hex(text, &value) ? value : 0;
}

static void skip_words(struct cursor *cursor, unsigned count)
{
    while (count--)
        text_word(cursor);
}

static uint64_t next_ticks(struct cursor *cursor)
{
    return number_of(text_word(cursor)) * (NS_PER_SECOND / sysconf(_SC_CLK_TCK));
}

static bool parse_stat(struct bytes line, struct proc_stat *stat)
{
    /* The name may itself hold parentheses and spaces. */
    const uint8_t *name_end = line.size ? memrchr(line.data, ')', line.size) : NULL;
    if (!name_end)
        return false;
    struct cursor cursor = cursor_over(line);
    struct cursor name = cursor_split(&cursor, name_end - line.data);
    cursor_until(&name, '(');
    *stat = (struct proc_stat){0};
    cursor_copy(&name, stat->name, MIN_OF(cursor_left(&name), sizeof stat->name - 1));
    cursor_skip(&cursor, 2);
    cursor_copy(&cursor, &stat->state, 1);
    stat->parent_pid = number_of(text_word(&cursor));
    skip_words(&cursor, 5);
    stat->page_faults = number_of(text_word(&cursor));
    skip_words(&cursor, 1);
    stat->page_faults += number_of(text_word(&cursor));
    skip_words(&cursor, 1);
    stat->times.user = next_ticks(&cursor);
    stat->times.kernel = next_ticks(&cursor);
    stat->children_times.user = next_ticks(&cursor);
    stat->children_times.kernel = next_ticks(&cursor);
    skip_words(&cursor, 2);
    stat->thread_count = number_of(text_word(&cursor));
    return !cursor.failed;
}

bool proc_read_stat(uint32_t pid, uint32_t tid, struct proc_stat *stat)
{
    struct buffer line = {0};
    const enum status status =
        tid ? sysfs_read(&line, "/proc/%u/task/%u/stat", pid, tid) : sysfs_read(&line, "/proc/%u/stat", pid);
    const bool found = status == STATUS_OK && parse_stat(buffer_bytes(&line), stat);
    buffer_free(&line);
    return found;
}

uint32_t proc_read_command(const struct process *process, struct buffer *arguments)
{
    struct proc_stat stat;
    sysfs_read(arguments, "/proc/%u/cmdline", process->pid);
    if (!proc_read_stat(process->pid, process->pid, &stat))
        stat = (struct proc_stat){0};
    /* Records come late, so the process may have run another exec by now. One that has lasted has not. */
    const bool is_young = process->started_at && clock_now() - process->started_at < NS_PER_SECOND;
    if (!stat.name[0] || (is_young && strcmp(stat.name, process->name) != 0))
        arguments->size = 0;
    return stat.parent_pid;
}

uint64_t proc_status_number(uint32_t tid, const char *key)
{
    struct buffer status = {0};
    uint64_t value = 0;
    sysfs_read(&status, "/proc/%u/status", tid);
    for (struct cursor lines = cursor_over(buffer_bytes(&status)); cursor_left(&lines) && !value;) {
        struct cursor line = cursor_over(cursor_until(&lines, '\n'));
        if (text_is(text_word(&line), key))
            for (uint64_t number; parse_number(text_word(&line), &number);)
                value = number;
    }
    buffer_free(&status);
    return value;
}

bool proc_ignores_signal(uint32_t pid, int signal_number)
{
    struct buffer status = {0};
    sysfs_read(&status, "/proc/%u/status", pid);
    struct cursor words = cursor_over(buffer_bytes(&status));
    while (cursor_left(&words) && !text_is(text_word(&words), "SigIgn:"))
        continue;
    const uint64_t ignored = hex_of(text_word(&words));
    buffer_free(&status);
    return ignored & BIT(signal_number - 1);
}

struct cpu_times proc_busy_times(const cpu_set_t *cpus)
{
    struct buffer text = {0};
    struct cpu_times busy = {0};
    sysfs_read(&text, "/proc/stat");
    for (struct cursor lines = cursor_over(buffer_bytes(&text)); cursor_left(&lines);) {
        struct cursor line = cursor_over(cursor_until(&lines, '\n'));
        struct cursor name = cursor_over(text_word(&line));
        uint64_t cpu;
        if (!text_is(cursor_bytes(&name, strlen("cpu")), "cpu") ||
            !parse_number(cursor_until(&name, 0), &cpu) || cpu >= CPU_SETSIZE || !CPU_ISSET(cpu, cpus))
            continue;
        /* The columns are user, nice, system, idle, iowait, irq and softirq. */
        busy.user += next_ticks(&line);
        busy.user += next_ticks(&line);
        busy.kernel += next_ticks(&line);
        skip_words(&line, 2);
        busy.kernel += next_ticks(&line);
        busy.kernel += next_ticks(&line);
    }
    buffer_free(&text);
    return busy;
}

static void parse_mapping(struct cursor line, struct mapped_file *file, char *path, size_t path_size)
{
    file->start = hex_of(cursor_until(&line, '-'));
    file->end = hex_of(text_word(&line));
    struct cursor permissions = cursor_at(text_word(&line), 2);
    file->is_data = cursor_u8(&permissions) != 'x';
    file->offset = hex_of(text_word(&line));
    const uint64_t major_number = hex_of(cursor_until(&line, ':'));
    const uint64_t minor_number = hex_of(text_word(&line));
    file->device = makedev(major_number, minor_number);
    file->inode = number_of(text_word(&line));
    while (cursor_peek(&line) == ' ')
        cursor_skip(&line, 1);
    const size_t length = MIN_OF(cursor_left(&line), path_size - 1);
    cursor_copy(&line, path, length);
    path[length] = 0;
    file->path = length ? path : "//anon";
}

/* A main thread that has exited shows no mappings, but the others do. */
static enum status read_maps(uint32_t pid, struct buffer *maps, struct error *error)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%u/maps", pid);
    enum status status = file_read(path, MAX_PROC_FILE, maps, error);
    if (status != STATUS_OK || maps->size)
        return status;
    struct target process = {.pid = pid};
    struct target_list threads = {0};
    if (targets_list_threads(&(struct target_list){&process, 1, 1}, &threads) && threads.count > 1) {
        snprintf(path, sizeof path, "/proc/%u/task/%u/maps", pid, threads.items[1].tid);
        status = file_read(path, MAX_PROC_FILE, maps, error);
    }
    VEC_FREE(&threads);
    return status;
}

static void visit_maps(uint32_t pid, struct bytes maps, mapping_visitor *visit, void *context)
{
    for (struct cursor lines = cursor_over(maps); cursor_left(&lines);) {
        char path[PATH_MAX + sizeof " (deleted)"];
        struct mapped_file file = {.pid = pid};
        parse_mapping(cursor_over(cursor_until(&lines, '\n')), &file, path, sizeof path);
        if (!visit(context, &file))
            return;
    }
}

void proc_each_mapping(uint32_t pid, mapping_visitor *visit, void *context)
{
    struct buffer maps = {0};
    read_maps(pid, &maps, NULL);
    visit_maps(pid, buffer_bytes(&maps), visit, context);
    buffer_free(&maps);
}

struct loading {
    struct machine *machine;
    uint64_t time;
    struct error *error;
    enum status status;
};

static bool load_mapping(void *context, const struct mapped_file *mapped)
{
    struct loading *loading = context;
    if (!mapped->is_data)
        loading->status = machine_map(loading->machine, mapped, loading->time, loading->error);
    return loading->status == STATUS_OK;
}

enum status proc_load_mappings(struct machine *machine, uint32_t pid, uint64_t time, struct error *error)
{
    struct buffer maps = {0};
    struct loading loading = {machine, time, error, STATUS_NO_MEMORY};
    if (read_maps(pid, &maps, error) != STATUS_NO_MEMORY) {
        loading.status = STATUS_OK;
        visit_maps(pid, buffer_bytes(&maps), load_mapping, &loading);
    }
    buffer_free(&maps);
    return loading.status;
}

enum status proc_load_process(struct machine *machine, uint32_t pid, uint64_t time, struct error *error)
{
    struct target process = {.pid = pid};
    struct target_list threads = {0};
    bool has_memory = targets_list_threads(&(struct target_list){&process, 1, 1}, &threads);
    VEC_EACH (thread, &threads) {
        struct proc_stat stat;
        if (!proc_read_stat(pid, thread->tid, &stat))
            continue;
        struct task *task = tasks_get(machine_tasks(machine), pid, thread->tid);
        has_memory &= task != NULL;
        if (task)
            task_rename(task, bytes_of_string(stat.name));
    }
    VEC_FREE(&threads);
    return has_memory ? proc_load_mappings(machine, pid, time, error) : FAIL_NO_MEMORY(error);
}
