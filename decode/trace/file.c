#include "decode/trace/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static enum status fail_to_write(struct trace_file *file, struct error *error)
{
    const char *cause = strerror(errno);
    return FAIL(error, STATUS_SYSTEM, "cannot write %s: %s; choose another place with -o",
                buffer_string(&file->path), cause);
}

static void set_path(struct trace_file *file, const char *folder, const char *name)
{
    char here[PATH_MAX];
    file->path.size = 0;
    if ((folder ? folder : name)[0] != '/' && getcwd(here, sizeof here))
        buffer_printf(&file->path, "%s/", here[1] ? here : "");
    buffer_printf(&file->path, "%s%s%s", folder ? folder : "", folder ? "/" : "", name);
}

static enum status open_path(struct trace_file *file, struct error *error)
{
    const char *path = buffer_string(&file->path);
    struct stat info;
    const bool exists = lstat(path, &info) == 0;
    if (file->path.failed)
        return FAIL_NO_MEMORY(error);
    if (exists && S_ISLNK(info.st_mode))
        return FAIL(error, STATUS_DENIED,
                    "%s is a symbolic link, and a trace is never written through one; name the file itself "
                    "with -o, or use `-o -`",
                    path);
    if (exists && S_ISFIFO(info.st_mode))
        return FAIL(error, STATUS_DENIED, "%s is a pipe; use `-o - >%s`", path, path);
    file->is_regular = !exists || S_ISREG(info.st_mode);
    if (!file->is_regular) {
        file->fd = open(path, O_WRONLY | O_CLOEXEC | O_NOFOLLOW | O_NOCTTY | O_NONBLOCK);
        return file->fd < 0 ? fail_to_write(file, error) : STATUS_OK;
    }
    file->temporary_path.size = 0;
    buffer_printf(&file->temporary_path, "%s.XXXXXX", path);
    if (file->temporary_path.failed)
        return FAIL_NO_MEMORY(error);
    file->fd = mkostemp((char *)file->temporary_path.data, O_CLOEXEC);
    if (file->fd >= 0)
        return STATUS_OK;
    file->temporary_path.size = 0;
    return fail_to_write(file, error);
}

/* Under adb the working directory is /, which is read-only. */
static enum status open_default(struct trace_file *file, struct error *error)
{
    const char *const folders[] = {getenv("TMPDIR"), "/data/local/tmp", "/tmp"};
    set_path(file, NULL, "trace.eprof");
    const enum status status = open_path(file, error);
    for (size_t i = 0;
         status == STATUS_SYSTEM && access(".", W_OK) != 0 && i < sizeof folders / sizeof *folders; i++) {
        if (!folders[i] || access(folders[i], W_OK) != 0)
            continue;
        set_path(file, folders[i], "trace.eprof");
        return open_path(file, error);
    }
    return status;
}

enum status trace_file_open(struct trace_file *file, const char *path, struct error *error)
{
    *file = (struct trace_file){.fd = -1};
    if (!path)
        return open_default(file, error);
    if (!path[0])
        return FAIL(error, STATUS_USAGE, "-o was given an empty name; name a file, or - for standard output");
    if (strcmp(path, "-") != 0) {
        set_path(file, NULL, path);
        return open_path(file, error);
    }
    if (isatty(STDOUT_FILENO))
        return FAIL(error, STATUS_USAGE,
                    "a trace is not for a terminal; redirect standard output, or name a file with -o");
    buffer_printf(&file->path, "standard output");
    file->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    return file->fd < 0 ? fail_to_write(file, error) : STATUS_OK;
}

enum status trace_file_commit(struct trace_file *file, struct error *error)
{
    if (!file->temporary_path.size)
        return STATUS_OK;
    const char *path = buffer_string(&file->path);
    char old_path[PATH_MAX + sizeof ".old"];
    snprintf(old_path, sizeof old_path, "%s.old", path);
    if (rename(path, old_path) != 0 && errno != ENOENT)
        return FAIL(error, STATUS_SYSTEM,
                    "cannot keep the earlier trace as %s: %s; remove it, or choose another name with -o",
                    old_path, strerror(errno));
    if (rename(buffer_string(&file->temporary_path), path) != 0)
        return fail_to_write(file, error);
    file->temporary_path.size = 0;
    return STATUS_OK;
}

void trace_file_close(struct trace_file *file)
{
    if (file->fd >= 0)
        close(file->fd);
    if (file->temporary_path.size)
        unlink(buffer_string(&file->temporary_path));
    buffer_free(&file->path);
    buffer_free(&file->temporary_path);
}
