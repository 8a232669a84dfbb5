#include "base/file.h" /* HOT FILE: the build compiles it for speed. */

#include "base/macros.h"
#include "base/map.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static enum status fail_errno(const char *path, struct error *error)
{
    const int cause = errno;
    error_format(error, "cannot read %s: %s", path, strerror(cause));
    if (cause == ENOENT || cause == ENOTDIR || cause == ESRCH)
        return STATUS_NOT_FOUND;
    if (cause == EACCES || cause == EPERM)
        return STATUS_DENIED;
    return cause == ENOMEM ? STATUS_NO_MEMORY : STATUS_SYSTEM;
}

enum status file_open(const char *path, int *fd, struct error *error)
{
    /* Look first, since merely opening a device can act on it; O_NONBLOCK covers a swap in between. */
    struct stat info;
    if (stat(path, &info) != 0)
        return fail_errno(path, error);
    if (!S_ISREG(info.st_mode))
        return FAIL(error, STATUS_NOT_FOUND, "cannot read %s: it is not a regular file", path);
    *fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    return *fd < 0 ? fail_errno(path, error) : STATUS_OK;
}

static void zero_the_missing_page(int signal_number, siginfo_t *info, void *context)
{
    (void)context;
    const uintptr_t page_size = getauxval(AT_PAGESZ);
    char *page = (char *)info->si_addr - (uintptr_t)info->si_addr % page_size;
    if (info->si_code != BUS_ADRERR ||
        mmap(page, page_size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED) {
        signal(signal_number, SIG_DFL);
        raise(signal_number);
    }
}

enum status file_map_fd(int fd, const char *path, struct bytes *content, struct error *error)
{
    struct stat info;
    *content = (struct bytes){0};
    if (fstat(fd, &info) != 0)
        return fail_errno(path, error);
    const uint64_t size = info.st_size;
    if (size == 0)
        return STATUS_OK;
    if (size > SIZE_MAX / 2)
        return FAIL(error, STATUS_LIMIT, "%s is too large to map; use a 64-bit eprof", path);
    const struct sigaction action = {.sa_sigaction = zero_the_missing_page, .sa_flags = SA_SIGINFO};
    sigaction(SIGBUS, &action, NULL);
    /* The kernel plants a uprobe's breakpoint in every private mapping of the file, ours included. FUSE with
     * direct I/O allows no other kind. */
    const void *data = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);
    if (data == MAP_FAILED)
        data = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (data == MAP_FAILED)
        return fail_errno(path, error);
    *content = (struct bytes){data, size};
    return STATUS_OK;
}

enum status file_map(const char *path, struct bytes *content, struct error *error)
{
    int fd = -1;
    TRY(file_open(path, &fd, error));
    const enum status status = file_map_fd(fd, path, content, error);
    close(fd);
    return status;
}

/* munmap and madvise take no const pointer, though they write through none. */
static void *start_of(struct bytes content)
{
    const union {
        const void *readable;
        void *mapped;
    } start = {content.data};
    return start.mapped;
}

void file_unmap(struct bytes content)
{
    if (content.size)
        munmap(start_of(content), content.size);
}

void file_release_pages(struct bytes part)
{
    madvise(start_of(part), part.size, MADV_DONTNEED);
}

void file_meter_pass(struct file_meter *meter, size_t bytes)
{
    if (!meter || (meter->passed += bytes) < 8 * MIB)
        return;
    file_release_pages(meter->content);
    meter->passed = 0;
}

enum status file_read_fd(int fd, const char *path, size_t limit, struct buffer *content, struct error *error)
{
    for (size_t total = 0; total <= limit;) {
        /* Most of these files are a line of /proc, for which a page would cost the allocator an mmap. */
        if (!buffer_reserve(content, 512))
            return FAIL_NO_MEMORY(error);
        const ssize_t count = read(fd, content->data + content->size, content->capacity - content->size);
        if (count == 0)
            return STATUS_OK;
        if (count < 0 && errno != EINTR)
            return fail_errno(path, error);
        if (count > 0) {
            content->size += count;
            total += count;
        }
    }
    return FAIL(error, STATUS_LIMIT, "%s is larger than the limit of %zu bytes", path, limit);
}

enum status file_read(const char *path, size_t limit, struct buffer *content, struct error *error)
{
    int fd = -1;
    TRY(file_open(path, &fd, error));
    const enum status status = file_read_fd(fd, path, limit, content, error);
    close(fd);
    return status;
}

bool file_write_all(int fd, struct bytes bytes)
{
    for (size_t done = 0; done < bytes.size;) {
        const ssize_t count = write(fd, bytes.data + done, bytes.size - done);
        if (count < 0 && errno != EINTR)
            return false;
        if (count > 0)
            done += count;
    }
    return true;
}

const char *file_base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

uint64_t file_identity_of(const struct stat *info)
{
    return S_ISREG(info->st_mode) || S_ISDIR(info->st_mode) ? hash_pair(info->st_dev + 1, info->st_ino) : 0;
}

uint64_t file_identity(const char *path)
{
    struct stat info;
    const bool exists = (strcmp(path, "-") == 0 ? fstat(STDIN_FILENO, &info) : stat(path, &info)) == 0;
    return exists ? file_identity_of(&info) : 0;
}
