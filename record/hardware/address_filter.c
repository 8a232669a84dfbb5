#include "record/hardware/address_filter.h"

#include "base/file.h"
#include "base/parse.h"
#include "decode/elf/symbols.h"
#include "decode/kernel/abi.h"
#include "record/program.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#define KERNEL_FILE "[kernel]"

/* Where the places of one item lie. */
struct scope {
    const char *path; /* NULL for the kernel */
    struct image_set *images;
};

static enum status find_function(const struct scope *scope, struct bytes name, struct program_range *range,
                                 struct error *error)
{
    struct buffer text = {0};
    buffer_put(&text, name.data, name.size);
    struct image *kernel = scope->path ? NULL : image_set_kernel_image(scope->images, 0);
    struct symbol symbol;
    enum status status = STATUS_OK;
    if (scope->path)
        status = program_function(scope->path, buffer_string(&text), range, error);
    else if (kernel && image_find_symbol_named(kernel, buffer_string(&text), &symbol))
        *range = (struct program_range){symbol.start, symbol.size};
    else
        status =
            FAIL(error, STATUS_USAGE, "the kernel has no function '%s'; /proc/kallsyms lists them, for root",
                 buffer_string(&text));
    buffer_free(&text);
    return status;
}

static enum status find_addresses(const struct scope *scope, uint64_t start, uint64_t end,
                                  struct program_range *range, struct error *error)
{
    if (end <= start)
        return FAIL(error, STATUS_USAGE, "a filter's range must end after it starts; write START-END");
    *range = (struct program_range){start, end - start};
    return scope->path ? program_offset_of(scope->path, start, &range->offset, error) : STATUS_OK;
}

static enum status find_place(const struct scope *scope, struct bytes place, struct program_range *range,
                              struct error *error)
{
    if (scope->path && (!place.size || text_is(place, "*")))
        return program_code(scope->path, range, error);
    uint64_t start;
    uint64_t end;
    struct cursor parts = cursor_over(place);
    if (parse_number(cursor_until(&parts, '-'), &start) && parse_number(cursor_until(&parts, 0), &end))
        return find_addresses(scope, start, end, range, error);
    parts = cursor_over(place);
    const struct bytes first = text_trim(cursor_until(&parts, '/'));
    const struct bytes second = text_trim(cursor_until(&parts, 0));
    *range = (struct program_range){0};
    if (!parse_number(first, &range->offset))
        TRY(find_function(scope, first, range, error));
    if (!second.size || parse_number(second, &range->size))
        return STATUS_OK;
    struct program_range last;
    TRY(find_function(scope, second, &last, error));
    if (last.offset < range->offset)
        return FAIL(error, STATUS_USAGE, "%.*s lies before %.*s; swap them", (int)second.size, second.data,
                    (int)first.size, first.data);
    range->size = last.offset + last.size - range->offset;
    return STATUS_OK;
}

static enum status add_place(struct address_filter *filter, const char *action, struct bytes place,
                             const struct scope *scope, struct error *error)
{
    struct program_range range;
    TRY(find_place(scope, place, &range, error));
    const bool is_range = strcmp(action, "filter") == 0;
    if (is_range && !range.size)
        return FAIL(error, STATUS_USAGE,
                    "the filter '%.*s' has no size; write FUNCTION, OFFSET/SIZE or START-END",
                    (int)place.size, place.data);
    buffer_printf(&filter->text, "%s%s 0x%" PRIx64, filter->text.size ? "," : "", action, range.offset);
    filter->comparators += is_range ? 2 : 1;
    if (is_range)
        buffer_printf(&filter->text, "/0x%" PRIx64, range.size);
    if (scope->path) {
        if (!VEC_RESERVE(&filter->files, 1))
            return FAIL_NO_MEMORY(error);
        TRY(file_open(scope->path, &filter->files.items[filter->files.count], error));
        buffer_printf(&filter->text, "@/proc/self/fd/%d", filter->files.items[filter->files.count++]);
    }
    return filter->text.failed ? FAIL_NO_MEMORY(error) : STATUS_OK;
}

static const char *take_action(struct bytes *item)
{
    static const char *const actions[] = {"filter", "start", "stop"};
    struct cursor words = cursor_over(*item);
    const struct bytes first = text_word(&words);
    const struct bytes rest = text_trim(cursor_until(&words, 0));
    for (size_t i = 0; rest.size && i < COUNT_OF(actions); i++) {
        if (text_is(first, actions[i])) {
            *item = rest;
            return actions[i];
        }
    }
    return actions[0];
}

static enum status add_in_file(struct address_filter *filter, const char *action, struct bytes place,
                               const char *file, const char *program, struct image_set *images,
                               struct error *error)
{
    if (strcmp(file, KERNEL_FILE) == 0)
        return add_place(filter, action, place, &(struct scope){NULL, images}, error);
    if (!program)
        return FAIL(error, STATUS_USAGE,
                    "the kernel filters a file's code only for a task; give a command or -p, or write "
                    "FUNCTION@" KERNEL_FILE);
    char *path = program_find(*file ? file : program);
    if (!path)
        return FAIL(error, STATUS_USAGE, "cannot filter by %s: %s; write FUNCTION@FILE",
                    *file ? file : program, strerror(errno));
    const enum status status = add_place(filter, action, place, &(struct scope){path, images}, error);
    free(path);
    return status;
}

static enum status add_item(struct address_filter *filter, struct bytes item, const char *program,
                            struct image_set *images, struct error *error)
{
    const char *action = take_action(&item);
    struct cursor parts = cursor_over(item);
    const bool is_file = item.size && strchr("/.", item.data[0]);
    const struct bytes place = is_file ? (struct bytes){0} : text_trim(cursor_until(&parts, '@'));
    const struct bytes name = text_trim(cursor_until(&parts, 0));
    struct buffer file = {0};
    buffer_put(&file, name.data, name.size);
    const enum status status =
        add_in_file(filter, action, place, buffer_string(&file), program, images, error);
    buffer_free(&file);
    return status;
}

enum status address_filter_add(struct address_filter *filter, const char *text, const char *program,
                               struct image_set *images, struct error *error)
{
    struct cursor list = cursor_over(bytes_of_string(text));
    do {
        const struct bytes item = text_name_until(&list, ",");
        if (!item.size)
            return FAIL(error, STATUS_USAGE, "--filter has an empty item; name a function or a file");
        TRY(add_item(filter, item, program, images, error));
    } while (cursor_u8(&list) == ',');
    return STATUS_OK;
}

enum status address_filter_apply(struct address_filter *filter, int event_fd, struct error *error)
{
    if (!filter->text.size || ioctl(event_fd, PERF_IOC_SET_FILTER, buffer_string(&filter->text)) == 0)
        return STATUS_OK;
    return FAIL(error, STATUS_USAGE,
                "the trace unit refuses that --filter: %s; it takes at most 8 items, and cannot mix "
                "ranges with start and stop",
                strerror(errno));
}

void address_filter_free(struct address_filter *filter)
{
    VEC_EACH (fd, &filter->files)
        close(*fd);
    VEC_FREE(&filter->files);
    buffer_free(&filter->text);
}
