#include "report/export/output.h"

#include "base/macros.h"
#include "base/parse.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static enum status fail_to_write(const char *path, struct error *error)
{
    return FAIL(error, STATUS_SYSTEM, "cannot write %s: %s; choose another place with -o", path,
                strerror(errno));
}

/* Pipes, devices and the names of open descriptors cannot be replaced. */
static bool is_written_in_place(const char *path)
{
    struct stat status;
    return (stat(path, &status) == 0 && !S_ISREG(status.st_mode)) || text_starts_with(path, "/dev/std") ||
           text_starts_with(path, "/dev/fd/") || text_starts_with(path, "/proc/");
}

static FILE *open_temporary(struct output *output, enum output_kind kind)
{
    if (access(output->path, W_OK) != 0 && errno != ENOENT)
        return NULL;
    buffer_printf(&output->temporary_path, "%s.XXXXXX%c", output->path, 0);
    const int fd =
        output->temporary_path.failed ? -1 : mkostemp((char *)output->temporary_path.data, O_CLOEXEC);
    if (fd < 0) {
        output->temporary_path.size = 0;
        return NULL;
    }
    if (kind != OUTPUT_TRACE) {
        const mode_t mask = umask(0);
        umask(mask);
        fchmod(fd, 0666 & ~mask);
    }
    FILE *file = fdopen(fd, "w");
    if (!file)
        close(fd);
    return file;
}

/* musl's own has 1 KiB. One file can have this one, which must outlive standard output. */
static void give_large_buffer(FILE *file)
{
    static char buffer[64 * KIB];
    static bool is_taken;
    if (!is_taken && !isatty(fileno(file)))
        is_taken = setvbuf(file, buffer, _IOFBF, sizeof buffer) == 0;
}

enum status output_open(struct output *output, const char *path, enum output_kind kind, struct error *error)
{
    *output = (struct output){.file = stdout, .path = "standard output"};
    if (path && strcmp(path, "-") != 0) {
        output->path = path;
        output->file = is_written_in_place(path) ? fopen(path, "we") : open_temporary(output, kind);
    }
    if (!output->file)
        return fail_to_write(path, error);
    if (kind != OUTPUT_TEXT && isatty(fileno(output->file)))
        return FAIL(error, STATUS_USAGE,
                    "this format is not for a terminal; name a file with -o, or pipe it");
    give_large_buffer(output->file);
    return STATUS_OK;
}

enum status output_close(struct output *output, enum status status, struct error *error)
{
    if (output->file && output->file != stdout) {
        const bool failed = ferror(output->file);
        if ((fclose(output->file) != 0 || failed) && status == STATUS_OK)
            status = fail_to_write(output->path, error);
    }
    if (output->temporary_path.size) {
        const char *temporary = buffer_string(&output->temporary_path);
        if (status == STATUS_OK && rename(temporary, output->path) != 0)
            status = fail_to_write(output->path, error);
        if (status != STATUS_OK)
            unlink(temporary);
    }
    buffer_free(&output->temporary_path);
    return status;
}
