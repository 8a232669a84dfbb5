#include "record/live_system.h"

#include "base/file.h"
#include "record/exec_watch.h"
#include "record/proc.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
    PROC_PATH_SIZE = 96,
    SYSCALL_OPENAT2 = 437, /* on every CPU */
    RESOLVE_INSIDE_ROOT = 0x10,
};

/* Turns an O_PATH descriptor, which opens no device and waits for no FIFO, into a readable one. */
static int reopen_regular(int handle)
{
    char path[PROC_PATH_SIZE];
    int fd = -1;
    if (handle < 0)
        return -1;
    snprintf(path, sizeof path, "/proc/self/fd/%d", handle);
    const enum status status = file_open(path, &fd, NULL);
    close(handle);
    return status == STATUS_OK ? fd : -1;
}

/* Before Linux 5.6, an absolute link leads out of the root, where the caller's checks refuse the file. */
static int find_in_root(int root, const char *path)
{
    const struct {
        uint64_t flags, mode, resolve;
    } how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_INSIDE_ROOT};
    const int handle = syscall(SYSCALL_OPENAT2, root, path, &how, sizeof how);
    if (handle >= 0 || errno == ENOENT)
        return handle;
    return openat(root, path + strspn(path, "/"), O_PATH | O_CLOEXEC);
}

static int open_path(uint32_t pid, const char *path)
{
    int fd = -1;
    if (pid == 0)
        return file_open(path, &fd, NULL) == STATUS_OK ? fd : -1;
    char root_path[PROC_PATH_SIZE];
    snprintf(root_path, sizeof root_path, "/proc/%" PRIu32 "/root", pid);
    int root = open(root_path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (root < 0)
        root = exec_watch_open_root(pid);
    if (root < 0)
        return -1;
    const int handle = find_in_root(root, path);
    close(root);
    return reopen_regular(handle);
}

static int open_if_mapped(int folder, const char *name, const struct mapped_file *mapped)
{
    const int handle = openat(folder, name, O_PATH | O_CLOEXEC);
    if (handle < 0 || mapped_file_is(mapped, handle))
        return reopen_regular(handle);
    close(handle);
    return -1;
}

static int search_links(const struct mapped_file *mapped, const char *folder_name)
{
    char path[PROC_PATH_SIZE];
    snprintf(path, sizeof path, "/proc/%" PRIu32 "/%s", mapped->pid, folder_name);
    DIR *folder = opendir(path);
    int fd = -1;
    if (!folder)
        return -1;
    for (const struct dirent *entry; fd < 0 && (entry = readdir(folder));)
        fd = open_if_mapped(dirfd(folder), entry->d_name, mapped);
    closedir(folder);
    return fd;
}

/* Only a privileged user may follow map_files, and its names change when a mapping is split. The program's
 * own link and its descriptors are open to its owner. */
static int open_through_links(const struct mapped_file *mapped)
{
    char path[PROC_PATH_SIZE];
    snprintf(path, sizeof path, "/proc/%" PRIu32 "/map_files/%" PRIx64 "-%" PRIx64, mapped->pid,
             mapped->start, mapped->end);
    int fd = open_if_mapped(AT_FDCWD, path, mapped);
    if (fd >= 0 || !mapped->inode)
        return fd;
    const bool may_follow = errno != EPERM;
    snprintf(path, sizeof path, "/proc/%" PRIu32 "/exe", mapped->pid);
    fd = open_if_mapped(AT_FDCWD, path, mapped);
    if (fd < 0)
        fd = search_links(mapped, "fd");
    return fd < 0 && may_follow ? search_links(mapped, "map_files") : fd;
}

static int open_mapped(const struct mapped_file *mapped)
{
    const int fd = open_through_links(mapped);
    return fd >= 0 ? fd : exec_watch_open_program(mapped);
}

static size_t read_memory(uint32_t pid, uint64_t address, void *out, size_t size)
{
    const struct iovec local = {out, size};
    const struct iovec remote = {(void *)(uintptr_t)address, size};
    ssize_t count = address <= UINTPTR_MAX ? process_vm_readv(pid, &local, 1, &remote, 1, 0) : -1;
    if (count < 0 && errno != ESRCH) {
        /* Kernels without CONFIG_CROSS_MEMORY_ATTACH, and pages that may be run but not read. */
        char path[PROC_PATH_SIZE];
        snprintf(path, sizeof path, "/proc/%" PRIu32 "/mem", pid);
        const int fd = open(path, O_RDONLY | O_CLOEXEC);
        if (fd < 0)
            return 0;
        count = pread(fd, out, size, address);
        close(fd);
    }
    return count < 0 ? 0 : count;
}

static uint32_t own_pid(uint32_t pid)
{
    const uint32_t innermost = proc_status_number(pid, "NStgid:");
    return innermost ? innermost : pid;
}

static void program_path(uint32_t pid, char *path, size_t size)
{
    char link[PROC_PATH_SIZE];
    snprintf(link, sizeof link, "/proc/%" PRIu32 "/exe", pid);
    const ssize_t length = readlink(link, path, size - 1);
    if (length > 0)
        path[length] = '\0';
}

const struct live_system live_system_proc = {
    .each_mapping = proc_each_mapping,
    .program_path = program_path,
    .open_path = open_path,
    .open_mapped = open_mapped,
    .read_memory = read_memory,
    .own_pid = own_pid,
};
