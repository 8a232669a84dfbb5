#include "report/annotate/source_file.h"

#include "base/file.h"
#include "decode/elf/lines.h"

enum {
    TAB_WIDTH = 4,
    LONGEST_LINE = 400
};

static struct source_file open_at(const struct image *image, const char *path)
{
    struct source_file file = {0};
    file.is_found = file_map(path, &file.content, NULL) == STATUS_OK;
    file.is_newer = file.is_found && image && image_source_is_newer(image, path);
    return file;
}

struct source_file source_file_open(const struct profile *profile, const struct label *line)
{
    const struct catalog *catalog = &profile->inputs.catalog;
    const struct image *image = image_set_get(catalog->images, catalog->frames.items[line->frame].image);
    const char *symfs = profile->inputs.search.symfs;
    struct source_file file = open_at(image, line->file);
    if (file.is_found || !symfs)
        return file;
    struct buffer other = {0};
    buffer_printf(&other, "%s/%s", symfs, line->file);
    file = open_at(image, buffer_string(&other));
    buffer_free(&other);
    return file;
}

void source_file_close(struct source_file *file)
{
    if (file->is_found)
        file_unmap(file->content);
    file->content = (struct bytes){0};
}

const struct keyed_row *source_file_visit(const struct source_file *file, const struct keyed_row *rows,
                                          const struct keyed_row *end, uint64_t context,
                                          void (*visit)(void *state, const struct keyed_row *row,
                                                        uint64_t number, struct bytes text),
                                          void *state)
{
    static const uint8_t byte_order_mark[] = {0xef, 0xbb, 0xbf};
    struct cursor cursor = cursor_over(file->content);
    if (file->content.size >= sizeof byte_order_mark &&
        !memcmp(file->content.data, byte_order_mark, sizeof byte_order_mark))
        cursor_skip(&cursor, sizeof byte_order_mark);
    uint64_t show_until = 0;
    for (uint64_t number = 1; cursor_left(&cursor) && (rows < end || number <= show_until); number++) {
        const struct bytes text = cursor_until(&cursor, '\n');
        if (number > show_until && (rows == end || number + context < rows->key[1]))
            continue;
        const bool is_hot = rows < end && rows->key[1] == number;
        visit(state, is_hot ? rows++ : NULL, number, text);
        show_until = is_hot ? number + context : show_until;
    }
    return rows;
}

const char *source_file_doubt(const struct source_file *file, bool is_short)
{
    if (!file->is_found)
        return "The source is not there; say where it is with --source-map OLD=NEW.";
    if (is_short)
        return "This file is shorter than the one that was compiled; has it changed?";
    return file->is_newer
               ? "This file is newer than the program: if it was edited, these are the wrong lines. "
                 "Give the one that was compiled with --source-map OLD=NEW."
               : "";
}

void source_append_line(struct buffer *out, struct bytes line)
{
    for (size_t i = 0; i < MIN_OF(line.size, LONGEST_LINE); i++) {
        const bool is_tab = line.data[i] == '\t';
        do
            buffer_u8(out, is_tab || !line.data[i] ? ' ' : line.data[i]);
        while (is_tab && out->size % TAB_WIDTH && !out->failed);
    }
    while (out->size && (out->data[out->size - 1] == ' ' || out->data[out->size - 1] == '\r'))
        out->size--;
}
