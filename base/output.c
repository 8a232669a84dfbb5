#include "base/output.h"

#include "base/file.h"
#include "base/macros.h"
#include "base/parse.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

static enum status fail_to_write(const struct output *output, struct error *error)
{
    return FAIL(error, STATUS_SYSTEM, "cannot write %s: %s; choose another place with -o", output->path,
                strerror(errno));
}

static enum status adopt(struct output *output, int fd, struct error *error)
{
    output->file = fd < 0 ? NULL : fdopen(fd, "w");
    return output->file ? STATUS_OK : fail_to_write(output, error);
}

/* A recorder holds a lock on its trace until it ends. */
static enum status check_no_recorder(const struct output *output, struct error *error)
{
    struct flock lock = {.l_type = F_RDLCK};
    const int fd = open(output->target, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (fd < 0)
        return STATUS_OK;
    const bool is_held = fcntl(fd, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
    close(fd);
    return is_held ? FAIL(error, STATUS_DENIED, "process %d is still writing %s; choose another name with -o",
                          lock.l_pid, output->path)
                   : STATUS_OK;
}

/* `earlier` is the file that is to be replaced, or NULL. */
static enum status open_replacement(struct output *output, const struct stat *earlier, struct error *error)
{
    if (!earlier || !realpath(output->path, output->target))
        memcpy(output->target, output->path, sizeof output->target);
    TRY(check_no_recorder(output, error));
    if (earlier && output->kind != OUTPUT_RECORDING && access(output->target, W_OK) != 0)
        return fail_to_write(output, error);
    snprintf(output->temporary, sizeof output->temporary, "%.*s.XXXXXX", PATH_MAX - 8, output->target);
    const int fd = mkostemp(output->temporary, O_CLOEXEC);
    if (fd < 0) {
        /* A file may be ours to write though its folder is not. */
        output->temporary[0] = 0;
        output->needs_trimming = earlier && output->kind < OUTPUT_TRACE && errno != ENOSPC;
        return adopt(output, output->needs_trimming ? open(output->target, O_WRONLY | O_CLOEXEC) : -1, error);
    }
    output->is_regular = true;
    if (output->kind == OUTPUT_RECORDING)
        fcntl(fd, F_SETLK, &(struct flock){.l_type = F_WRLCK});
    if (output->kind < OUTPUT_TRACE) {
        const mode_t mask = umask(0);
        umask(mask);
        if (earlier && fchown(fd, earlier->st_uid, earlier->st_gid) != 0)
            fchown(fd, -1, earlier->st_gid);
        fchmod(fd, earlier ? earlier->st_mode & 0777 : 0666 & ~mask);
    }
    return adopt(output, fd, error);
}

/* Standard output or error, if it is open on `file`; else -1. */
static int stream_open_on(const struct stat *file)
{
    struct stat stream;
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        if (fstat(fd, &stream) == 0 && stream.st_dev == file->st_dev && stream.st_ino == file->st_ino)
            return fd;
    return -1;
}

static enum status open_path(struct output *output, struct error *error)
{
    const char *path = output->path;
    const bool is_recording = output->kind == OUTPUT_RECORDING;
    struct stat info;
    const bool is_link = lstat(path, &info) == 0 && S_ISLNK(info.st_mode);
    const bool exists = stat(path, &info) == 0;
    const int stream = exists && !is_recording ? stream_open_on(&info) : -1;
    if (stream >= 0)
        return adopt(output, fcntl(stream, F_DUPFD_CLOEXEC, 0), error);
    const bool is_fixed = (exists && !S_ISREG(info.st_mode)) || text_starts_with(path, "/dev/fd/") ||
                          text_starts_with(path, "/proc/self/fd/");
    if (is_link && (is_recording || (output->kind == OUTPUT_TRACE && !is_fixed)))
        return FAIL(error, STATUS_DENIED,
                    "%s is a symbolic link, and a trace is never written through one; name the file itself "
                    "with -o, or use `-o -`",
                    path);
    if (is_recording && exists && S_ISFIFO(info.st_mode))
        return FAIL(error, STATUS_DENIED, "%s is a pipe; use `-o - >%s`", path, path);
    /* A link to nothing has no content to lose, so the kernel may follow it. */
    const int flags = is_recording ? O_NOFOLLOW | O_NONBLOCK : O_APPEND | (exists ? 0 : O_CREAT);
    if (is_fixed || (is_link && !exists))
        return adopt(output, open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY | flags, 0666), error);
    return open_replacement(output, exists ? &info : NULL, error);
}

/* `folder` is "" for the working directory. */
static enum status open_in(struct output *output, const char *folder, const char *name, struct error *error)
{
    char here[PATH_MAX] = "";
    if (output->kind == OUTPUT_RECORDING && (*folder ? folder : name)[0] != '/' && !getcwd(here, sizeof here))
        here[0] = 0;
    const int length = snprintf(output->path, sizeof output->path, "%s%s%s%s%s", here,
                                strlen(here) > 1 ? "/" : "", folder, *folder ? "/" : "", name);
    errno = ENAMETOOLONG;
    return length < PATH_MAX ? open_path(output, error) : fail_to_write(output, error);
}

/* Under adb the working directory is /, which is read-only. */
static enum status open_default_recording(struct output *output, struct error *error)
{
    const char *const folders[] = {getenv("TMPDIR"), "/data/local/tmp", "/tmp"};
    const enum status status = open_in(output, "", "trace.eprof", error);
    for (size_t i = 0; status == STATUS_SYSTEM && access(".", W_OK) != 0 && i < COUNT_OF(folders); i++)
        if (folders[i] && access(folders[i], W_OK) == 0)
            return open_in(output, folders[i], "trace.eprof", error);
    return status;
}

/* musl's own buffer has 1 KiB. One file can have this one, which must outlive standard output. */
static void give_large_buffer(FILE *file)
{
    static char buffer[64 * KIB];
    static bool is_taken;
    if (!is_taken)
        is_taken = setvbuf(file, buffer, _IOFBF, sizeof buffer) == 0;
}

enum status output_open(struct output *output, const char *path, enum output_kind kind, struct error *error)
{
    *output = (struct output){.kind = kind, .path = "standard output"};
    if (path && !*path)
        return FAIL(error, STATUS_USAGE, "-o was given an empty name; name a file, or - for standard output");
    if (path && strcmp(path, "-") != 0)
        TRY(open_in(output, "", path, error));
    else if (kind == OUTPUT_RECORDING)
        TRY(path ? adopt(output, fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0), error)
                 : open_default_recording(output, error));
    else
        output->file = stdout;
    const bool is_terminal = isatty(fileno(output->file));
    if (is_terminal && kind != OUTPUT_TEXT)
        return FAIL(error, STATUS_USAGE, "%s is not for a terminal; name a file with -o, or pipe it",
                    kind == OUTPUT_BINARY ? "this format" : "a trace");
    if (!is_terminal && kind != OUTPUT_RECORDING)
        give_large_buffer(output->file);
    return STATUS_OK;
}

enum status output_check_spares(const char *path, const char *input, struct error *error)
{
    const uint64_t identity = path && strcmp(path, "-") != 0 ? file_identity(path) : 0;
    if (!identity || identity != file_identity(input))
        return STATUS_OK;
    return FAIL(error, STATUS_DENIED,
                "%s is also an input, which would be lost; choose another name for the output", path);
}

/* Makes two eprofs take turns to put a file in place, so that the second finds the first one's lock. Gives
 * the descriptor to close, or -1. The wait is bounded, since another program may hold the folder for good. */
static int lock_folder(const struct output *output)
{
    enum {
        TRIES = 1000,
        PAUSE_MICROSECONDS = 1000
    };
    char folder[PATH_MAX + 1];
    snprintf(folder, sizeof folder, "%.*s.", (int)(file_base_name(output->target) - output->target),
             output->target);
    const int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    for (int tries = 0; fd >= 0 && tries < TRIES && flock(fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
         tries++)
        usleep(PAUSE_MICROSECONDS);
    return fd;
}

static enum status put_in_place(struct output *output, struct error *error)
{
    char old[PATH_MAX + sizeof ".old"];
    snprintf(old, sizeof old, "%s.old", output->target);
    if (output->kind == OUTPUT_RECORDING && rename(output->target, old) != 0 && errno != ENOENT)
        return FAIL(error, STATUS_SYSTEM,
                    "cannot keep the earlier trace as %s: %s; remove it, or choose another name with -o", old,
                    strerror(errno));
    if (rename(output->temporary, output->target) != 0)
        return fail_to_write(output, error);
    output->temporary[0] = 0;
    return STATUS_OK;
}

static void end_claim(struct output *output)
{
    if (output->is_claimed && output->folder_lock >= 0)
        close(output->folder_lock);
    output->is_claimed = false;
}

enum status output_claim(struct output *output, struct error *error)
{
    if (!output->temporary[0] || output->is_claimed)
        return STATUS_OK;
    output->folder_lock = lock_folder(output);
    output->is_claimed = true;
    return check_no_recorder(output, error);
}

enum status output_commit(struct output *output, struct error *error)
{
    if (output->file && output->needs_trimming &&
        (fflush(output->file) != 0 || ftruncate(fileno(output->file), ftello(output->file)) != 0))
        return fail_to_write(output, error);
    if (!output->temporary[0])
        return STATUS_OK;
    enum status status = output_claim(output, error);
    if (status == STATUS_OK)
        status = put_in_place(output, error);
    end_claim(output);
    return status;
}

enum status output_close(struct output *output, enum status status, struct error *error)
{
    if (status == STATUS_OK && output->needs_trimming)
        status = output_commit(output, error);
    if (status == STATUS_OK && output->file && output->file != stdout) {
        const bool failed = ferror(output->file);
        const bool closed = fclose(output->file) == 0;
        output->file = NULL;
        status = closed && !failed ? output_commit(output, error) : fail_to_write(output, error);
    }
    output_abandon(output);
    return status;
}

void output_abandon(struct output *output)
{
    end_claim(output);
    if (output->file && output->file != stdout)
        fclose(output->file);
    if (output->temporary[0])
        unlink(output->temporary);
    output->file = NULL;
    output->temporary[0] = 0;
}

/* Neither file need exist yet, so they are compared by their folders and their names. */
static bool is_same_place(const char *first, const char *second)
{
    const char *const paths[] = {first, second};
    struct stat folders[2];
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        char folder[PATH_MAX];
        snprintf(folder, sizeof folder, "%.*s.", (int)(file_base_name(paths[i]) - paths[i]), paths[i]);
        if (stat(folder, &folders[i]) != 0)
            return false;
    }
    return folders[0].st_dev == folders[1].st_dev && folders[0].st_ino == folders[1].st_ino &&
           strcmp(file_base_name(first), file_base_name(second)) == 0;
}

enum status output_check_page(const char *path, const char *trace, struct error *error)
{
    struct stat info;
    if (strcmp(path, "-") == 0 ||
        (stat(path, &info) == 0 && !S_ISREG(info.st_mode) && !S_ISDIR(info.st_mode)))
        return STATUS_OK;
    struct output page = {.kind = OUTPUT_TEXT};
    errno = ENOENT;
    const enum status status = *path ? open_in(&page, "", path, NULL) : STATUS_SYSTEM;
    const int cause = errno;
    output_abandon(&page);
    if (status == STATUS_DENIED || is_same_place(page.target, trace))
        return FAIL(error, STATUS_USAGE, "%s is a trace, so give --html another name", path);
    if (status != STATUS_OK)
        return FAIL(error, status, "cannot write %s: %s; choose another place with --html", path,
                    strerror(cause));
    return STATUS_OK;
}
