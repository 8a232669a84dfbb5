#include "record/spans/marks.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/parse.h"
#include "decode/kernel/ftrace_line.h"
#include "record/events/tracefs.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

enum {
    PATIENCE_MS = 100,
    READ_SIZE = 16 << 10,
    MAX_WAITING = 4 << 20,
    WANTED_BUFFER_KB = 1408
};

enum setting {
    CLOCK,
    BUFFER_SIZE,
    SWITCH,
    SETTING_COUNT
};
static const char *const setting_files[SETTING_COUNT] = {"trace_clock", "buffer_size_kb", "tracing_on"};

struct word {
    char text[32];
};

struct marks {
    struct side_source source;
    struct machine *machine;
    int pipe;
    struct word old_values[SETTING_COUNT]; /* empty where nothing was changed */
    struct buffer lines;
    size_t used;        /* of `lines` */
    uint64_t next_time; /* of the first line that is not used, once it has been parsed; else 0 */
    uint64_t last_time;
};

/* The file's first word, or the one in brackets among a list of choices. */
static struct word read_setting(const char *name)
{
    struct buffer content = {0};
    struct word word = {""};
    const int fd = tracefs_open(name, O_RDONLY);
    if (fd >= 0) {
        file_read_fd(fd, name, 4 * KIB, &content, NULL);
        close(fd);
    }
    const char *text = buffer_string(&content);
    text = strchr(text, '[') ? strchr(text, '[') + 1 : text;
    snprintf(word.text, sizeof word.text, "%.*s", (int)strcspn(text, " ]\n"), text);
    buffer_free(&content);
    return word;
}

static bool write_setting(enum setting setting, const char *value)
{
    const int fd = tracefs_open(setting_files[setting], O_WRONLY);
    const bool is_written = fd >= 0 && file_write_all(fd, bytes_of_string(value));
    if (fd >= 0)
        close(fd);
    return is_written;
}

static bool change_setting(struct marks *marks, enum setting setting, const char *value)
{
    const struct word old = read_setting(setting_files[setting]);
    if (strcmp(old.text, value) == 0)
        return true;
    if (!write_setting(setting, value))
        return false;
    marks->old_values[setting] = old;
    return true;
}

static enum status fetch(struct side_source *source, struct error *error)
{
    struct marks *marks = (struct marks *)source;
    struct buffer *lines = &marks->lines;
    lines->size -= marks->used;
    if (marks->used)
        memmove(lines->data, lines->data + marks->used, lines->size);
    marks->used = 0;
    while (lines->size < MAX_WAITING) {
        if (!buffer_reserve(lines, READ_SIZE))
            return FAIL_NO_MEMORY(error);
        const ssize_t size = read(marks->pipe, lines->data + lines->size, READ_SIZE);
        if (size <= 0)
            break;
        lines->size += size;
    }
    return STATUS_OK;
}

static enum status feed(struct side_source *source, uint64_t time, struct error *error)
{
    struct marks *marks = (struct marks *)source;
    struct cursor lines = cursor_at(buffer_bytes(&marks->lines), marks->used);
    while (time >= marks->next_time && cursor_left(&lines)) {
        const size_t left = cursor_left(&lines);
        const struct bytes text = cursor_until(&lines, '\n');
        struct ftrace_line line;
        const bool is_valid = ftrace_line_parse(text, &line);
        marks->next_time = is_valid ? line.origin.time : 0;
        if (text.size == left || marks->next_time > time)
            break;
        marks->used += text.size + 1;
        if (is_valid && line.lost) {
            const uint64_t clock = clock_now();
            const uint64_t now = MAX_OF(MIN_OF(time, clock), marks->last_time);
            TRY(machine_lose_spans(marks->machine,
                                   &(struct event){EVENT_LOST, 0, line.origin.cpu, now,
                                                   .lost = {line.lost, now - marks->last_time, false}},
                                   error));
        } else if (is_valid) {
            marks->last_time = MAX_OF(marks->last_time, line.origin.time);
            TRY(machine_mark(marks->machine, &line.origin, line.text, error));
        }
    }
    return STATUS_OK;
}

static void destroy(struct side_source *source)
{
    struct marks *marks = (struct marks *)source;
    if (marks->pipe >= 0)
        close(marks->pipe);
    for (enum setting setting = SETTING_COUNT; setting-- > 0;)
        if (*marks->old_values[setting].text)
            write_setting(setting, marks->old_values[setting].text);
    buffer_free(&marks->lines);
    free(marks);
}

enum status marks_open(struct side_source **source, struct machine *machine, struct error *error)
{
    const char *folder;
    TRY(tracefs_find(&folder, error));
    struct marks *marks = malloc(sizeof *marks);
    if (!marks)
        return FAIL_NO_MEMORY(error);
    *marks = (struct marks){{PATIENCE_MS * NS_PER_MS, fetch, feed, NULL, destroy},
                            machine,
                            tracefs_open("trace_pipe", O_RDONLY | O_NONBLOCK),
                            .last_time = clock_now()};
    *source = &marks->source;
    const bool is_taken = marks->pipe < 0 && errno == EBUSY;
    const struct word tracer = read_setting("current_tracer");
    const bool has_work =
        *read_setting("set_event").text || (*tracer.text && strcmp(tracer.text, "nop") != 0);
    if (is_taken || (has_work && strcmp(read_setting("tracing_on").text, "1") == 0))
        return FAIL(error, STATUS_SYSTEM,
                    "--marks needs ftrace's buffer, which another tracer is using; stop Perfetto, atrace or "
                    "trace-cmd first");
    if (strtol(read_setting("buffer_size_kb").text, NULL, 10) < WANTED_BUFFER_KB)
        change_setting(marks, BUFFER_SIZE, "1408");
    if (marks->pipe < 0 || !change_setting(marks, CLOCK, "mono") || !change_setting(marks, SWITCH, "1"))
        return FAIL(error, STATUS_SYSTEM,
                    "--marks needs to read trace_pipe and to set trace_clock in tracefs: %s; run as root",
                    strerror(errno));
    return STATUS_OK;
}
