/* A trace folder's files, in the order of the names below, with SEPARATOR between them. */
#include "base/file.h"
#include "decode/etm/stage.h"
#include "support/checked_sink.h"
#include "support/fuzz.h"

#include <assert.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#define SEPARATOR "\n--\n"

static const char *const names[] = {"snapshot.ini", "trace.ini", "cpu0.ini", "etm0.ini",
                                    "etm1.ini",     "code.bin",  "trace.bin"};
static char folder[] = "snapshot-XXXXXX";

static const char *path_of(const char *name)
{
    static char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return path;
}

static void remove_folder(void)
{
    for (size_t i = 0; i < COUNT_OF(names); i++)
        unlink(path_of(names[i]));
    rmdir(folder);
}

/* Slashes are replaced, so that no name leads out of the folder. */
static void write_file(const char *name, struct bytes content)
{
    struct buffer copy = {0};
    buffer_put(&copy, content.data, content.size);
    for (size_t i = 0; strstr(name, ".ini") && i < copy.size; i++)
        copy.data[i] = copy.data[i] == '/' || copy.data[i] == '\\' ? '_' : copy.data[i];
    /* Truncating a file in place makes some filesystems flush it. */
    unlink(path_of(name));
    const int fd = open(path_of(name), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0 || !file_write_all(fd, buffer_bytes(&copy)))
        abort();
    close(fd);
    buffer_free(&copy);
}

static void write_folder(struct cursor input)
{
    static bool exists;
    if (!exists && (!mkdtemp(folder) || atexit(remove_folder) != 0))
        abort();
    exists = true;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct cursor ahead = input;
        const struct bytes rest = cursor_bytes(&ahead, cursor_left(&ahead));
        const uint8_t *end = rest.size ? memmem(rest.data, rest.size, SEPARATOR, strlen(SEPARATOR)) : NULL;
        write_file(names[i], cursor_bytes(&input, end ? (size_t)(end - rest.data) : rest.size));
        cursor_skip(&input, end ? strlen(SEPARATOR) : 0);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    write_folder(cursor_over((struct bytes){data, size}));
    struct catalog catalog;
    const struct event_sink sink = checked_sink_start(&catalog);
    struct source source = {folder, .catalog = &catalog};
    struct pipeline pipeline;
    if (pipeline_open(&pipeline, &source, &(struct stage_use){&etm_stage, NULL}, 1, &sink, NULL) != STATUS_OK)
        abort();
    struct error error = {0};
    enum status status = etm_stage_read_folder(pipeline.first, &error);
    if (status == STATUS_OK)
        status = pipeline_finish(&pipeline, &error);
    assert(status == STATUS_OK || error.message[0]);
    pipeline_close(&pipeline);
    catalog_free(&catalog);
    return 0;
}
