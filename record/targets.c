#include "record/targets.h"

#include "base/file.h"
#include "base/parse.h"
#include "record/proc.h"

#include <dirent.h>
#include <stdio.h>
#include <unistd.h>

enum {
    KERNEL_NAME_LENGTH = 15,
    MAX_COMMAND_LINE = 4 << 20
};

/* Appends the numbered entries of a folder: as threads of `pid`, or with 0 as processes. */
static bool list_numbers(const char *path, uint32_t pid, struct target_list *list)
{
    DIR *folder = opendir(path);
    bool has_memory = true;
    for (const struct dirent *entry; folder && has_memory && (entry = readdir(folder));) {
        uint64_t number;
        if (parse_number(bytes_of_string(entry->d_name), &number))
            has_memory = VEC_PUSH(list, (struct target){pid ? pid : number, pid ? number : 0});
    }
    if (folder)
        closedir(folder);
    return has_memory;
}

bool targets_list_all_processes(struct target_list *processes)
{
    return list_numbers("/proc", 0, processes);
}

bool targets_include(const struct target_list *targets, struct target thread)
{
    VEC_EACH (target, targets)
        if (target->pid == thread.pid && (!target->tid || target->tid == thread.tid))
            return true;
    return false;
}

bool targets_list_threads(const struct target_list *targets, struct target_list *threads)
{
    VEC_EACH (target, targets) {
        if (target->tid && targets_include(targets, (struct target){.pid = target->pid}))
            continue;
        char path[32];
        snprintf(path, sizeof path, "/proc/%u/task", target->pid);
        if (!(target->tid ? VEC_PUSH(threads, *target) : list_numbers(path, target->pid, threads)))
            return false;
    }
    return true;
}

static bool is_alive(const struct target *target)
{
    struct proc_stat stat;
    if (!proc_read_stat(target->pid, target->tid ? target->tid : target->pid, &stat))
        return false;
    /* A main thread that has exited stays a zombie while the others run on. */
    return (stat.state != 'Z' && stat.state != 'X') || (!target->tid && stat.thread_count > 1);
}

bool targets_any_alive(const struct target_list *targets)
{
    VEC_EACH (target, targets)
        if (is_alive(target))
            return true;
    return false;
}

static enum status add(struct target_list *targets, struct target target, struct error *error)
{
    VEC_EACH (known, targets)
        if (known->pid == target.pid && known->tid == target.tid)
            return STATUS_OK;
    return VEC_PUSH(targets, target) ? STATUS_OK : FAIL_NO_MEMORY(error);
}

static enum status add_number(struct target_list *targets, uint64_t number, bool is_thread,
                              struct error *error)
{
    const uint32_t pid = number <= INT32_MAX ? proc_status_number(number, "Tgid:") : 0;
    const struct target target = {pid, is_thread ? number : 0};
    if (!pid || !is_alive(&target))
        return FAIL(error, STATUS_NOT_FOUND,
                    "%s %llu is not running, or is hidden from this user; check with `ps`",
                    is_thread ? "thread" : "process", (unsigned long long)number);
    return add(targets, target, error);
}

/* The kernel shortens a process's name, so its first argument counts too. */
static bool has_name(uint32_t pid, struct bytes name, bool is_package)
{
    struct proc_stat stat;
    if (!is_package && name.size <= KERNEL_NAME_LENGTH && proc_read_stat(pid, pid, &stat) &&
        text_is(name, stat.name))
        return true;
    char path[32];
    snprintf(path, sizeof path, "/proc/%u/cmdline", pid);
    struct buffer line = {0};
    file_read(path, MAX_COMMAND_LINE, &line, NULL);
    const char *program = buffer_string(&line);
    const bool matches = is_package ? bytes_equal(name, (struct bytes){line.data, strcspn(program, ":")})
                                    : text_is(name, program) || text_is(name, file_base_name(program));
    buffer_free(&line);
    return matches;
}

static enum status add_named(struct target_list *targets, struct bytes name, bool is_package,
                             struct error *error)
{
    struct target_list all = {0};
    enum status status = FAIL(error, STATUS_NOT_FOUND, "no running process is called '%.*s'; check with `ps`",
                              (int)name.size, name.data);
    if (!targets_list_all_processes(&all))
        status = FAIL_NO_MEMORY(error);
    VEC_EACH (process, &all)
        if (status != STATUS_NO_MEMORY && process->pid != (uint32_t)getpid() &&
            has_name(process->pid, name, is_package) && is_alive(process))
            status = add(targets, *process, error);
    VEC_FREE(&all);
    return status;
}

static enum status add_list(struct target_list *targets, const char *text, bool is_thread,
                            struct error *error)
{
    struct cursor cursor = cursor_over(bytes_of_string(text));
    do {
        const struct bytes item = text_trim(cursor_until(&cursor, ','));
        uint64_t number;
        if (parse_number(item, &number))
            TRY(add_number(targets, number, is_thread, error));
        else if (item.size && !is_thread)
            TRY(add_named(targets, item, false, error));
        else
            return FAIL(error, STATUS_USAGE, "%s, with commas between them, not '%s'",
                        is_thread ? "-t takes thread ids" : "-p takes process ids or names", text);
    } while (cursor_left(&cursor));
    return STATUS_OK;
}

enum status targets_add_processes(struct target_list *targets, const char *text, struct error *error)
{
    return add_list(targets, text, false, error);
}

enum status targets_add_threads(struct target_list *targets, const char *text, struct error *error)
{
    return add_list(targets, text, true, error);
}

enum status targets_add_app(struct target_list *targets, const char *package, struct error *error)
{
    return add_named(targets, bytes_of_string(package), true, error);
}
