#include "report/page/page.h"

#include "base/embed.h"
#include "report/export/encoding.h"
#include "report/export/tracks.h"

#define ZLIB_CONST
#include <zlib.h>

/* .build/Makefile makes this file from report/viewer. */
EMBED_FILE(packed_page, "viewer.html.gz");

enum {
    BASE64_LINE_BYTES = 3 * 1024
};

static void print_base64(FILE *out, struct bytes bytes)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (struct cursor rest = cursor_over(bytes); cursor_left(&rest);) {
        const struct bytes part = cursor_bytes(&rest, MIN_OF(cursor_left(&rest), BASE64_LINE_BYTES));
        char line[BASE64_LINE_BYTES / 3 * 4 + 1];
        size_t size = 0;
        uint32_t bits = 0;
        unsigned bit_count = 0;
        for (size_t i = 0; i < part.size; i++) {
            bits = bits << 8 | part.data[i];
            for (bit_count += 8; bit_count >= 6; bit_count -= 6)
                line[size++] = digits[bits >> (bit_count - 6) & 63];
        }
        if (bit_count)
            line[size++] = digits[bits << (6 - bit_count) & 63];
        line[size++] = '\n';
        fwrite(line, 1, size, out);
    }
}

static bool print_viewer(FILE *out)
{
    z_stream stream = {.next_in = packed_page, .avail_in = packed_page_size};
    int result = inflateInit2(&stream, GZIP_WINDOW_BITS);
    while (result == Z_OK) {
        uint8_t part[4096];
        stream.next_out = part;
        stream.avail_out = sizeof part;
        result = inflate(&stream, Z_NO_FLUSH);
        fwrite(part, 1, sizeof part - stream.avail_out, out);
    }
    inflateEnd(&stream);
    return result == Z_STREAM_END;
}

void page_begin_column(struct page *page, const char *name, size_t count)
{
    buffer_put(&page->columns, name, strlen(name) + 1);
    buffer_uleb(&page->columns, count);
}

bool page_shows_stack(struct page *page, stack_id stack)
{
    struct profile *profile = page->profile;
    return filter_passes_stack(&profile->filter, &profile->tree, &profile->labels, stack);
}

/* Several recordings each have their own clock, and their own range of --time. */
static void put_extent(struct json *json, const struct profile *profile)
{
    const bool is_single = profile->inputs.files.count == 1;
    const struct interval range = is_single ? filter_time_range(&profile->filter) : (struct interval){0, 0};
    const uint64_t origin = is_single ? profile->inputs.files.items[0].start : 0;
    json_uint(json, "origin", origin);
    json_uint(json, "duration", profile->duration);
    json_uint(json, "from", range.start - MIN_OF(origin, range.start));
    json_uint(json, "to", range.end == UINT64_MAX ? 0 : range.end - MIN_OF(origin, range.end));
}

static void put_filters(struct json *json, const struct filter_settings *settings)
{
    json_array(json, "filters");
    for (const struct option_spec *option = filter_options; option->name; option++) {
        const void *field = (const char *)settings + option->field;
        const struct text_list *list = field;
        const char *const *values = option->kind == OPTION_TEXT_LIST ? list->items : field;
        const size_t count = option->kind == OPTION_TEXT_LIST ? list->count
                             : option->kind == OPTION_TEXT    ? *values != NULL
                                                              : *(const bool *)field;
        for (size_t i = 0; i < count; i++) {
            json_array(json, NULL);
            json_string(json, NULL, option->name);
            json_string(json, NULL, option->kind == OPTION_FLAG ? "" : values[i]);
            json_end(json);
        }
    }
    json_end(json);
}

void page_begin(struct page *page, FILE *out, const char *title)
{
    page->columns.failed |= !print_viewer(out);
    fputs("<script id=\"names\" type=\"application/json\">\n", out);
    page->json = (struct json){out, .line_depth = 2};
    json_object(&page->json, NULL);
    json_string(&page->json, "title", title);
    put_extent(&page->json, page->profile);
    put_filters(&page->json, &page->profile->filter.settings);
}

static void put_names(struct json *json, const struct profile *profile)
{
    const struct catalog *catalog = &profile->inputs.catalog;
    json_array(json, "labels");
    VEC_EACH (label, &profile->labels) {
        json_array(json, NULL);
        json_string(json, NULL, label->line ? "" : label->name);
        json_string(json, NULL, label->line ? label->file : label->library);
        json_printf(json, NULL, "%u,%u,%d,%d,%d", label->line, label->function, label->kind,
                    label->frame_kind == FRAME_KERNEL, label->is_inlined);
        json_end(json);
    }
    json_end(json);
    json_array(json, "threads");
    for (thread_id id = 0; id < catalog->threads.count; id++) {
        json_array(json, NULL);
        json_string(json, NULL, thread_name(catalog, id));
        json_string(json, NULL, process_name(catalog, id));
        json_uint(json, NULL, profile_task_id(profile, id, TASK_PROCESS));
        json_uint(json, NULL, profile_task_id(profile, id, TASK_THREAD));
        json_end(json);
    }
    json_end(json);
}

bool page_end(struct page *page, const struct call_tree *tree)
{
    put_names(&page->json, page->profile);
    json_end(&page->json);
    PAGE_COLUMN(page, "node.parent", tree->count, row - tree->items[row].parent);
    PAGE_COLUMN(page, "node.label", tree->count, tree->items[row].label);
    struct buffer packed = {0};
    gzip_append(&packed, buffer_bytes(&page->columns));
    fputs("</script>\n<script id=\"columns\" type=\"text/plain\">\n", page->json.out);
    print_base64(page->json.out, buffer_bytes(&packed));
    fputs("</script>\n", page->json.out);
    const bool failed = packed.failed || page->columns.failed || tree->failed || page->profile->labels.failed;
    buffer_free(&packed);
    return !failed;
}

void page_free(struct page *page)
{
    buffer_free(&page->columns);
    VEC_FREE(&page->losses);
    VEC_FREE(&page->steps);
    VEC_FREE(&page->traced_threads);
}
