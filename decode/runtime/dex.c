/* The names of the methods that Android's runtime interprets, from dex files: alone, in a vdex, or stored in
 * a jar or an APK. */
#include "base/macros.h"
#include "base/parse.h"
#include "decode/elf/zip.h"
#include "decode/runtime/modules.h"

#include <stdio.h>

enum {
    /* These are offsets in the header. */
    HEADER_FILE_SIZE = 32,
    HEADER_BYTE_ORDER = 40,
    HEADER_STRINGS = 60,
    HEADER_TYPES = 68,
    HEADER_METHODS = 92,
    HEADER_CLASS_COUNT = 96,
    HEADER_CLASSES = 100,
    HEADER_DATA = 108,
    HEADER_PLACE_IN_CONTAINER = 116,

    BYTE_ORDER_TAG = 0x12345678,
    CLASS_SIZE = 32,
    CLASS_DATA = 24,
    METHOD_SIZE = 8,
    CODE_HEADER_SIZE = 16,
    COMPACT_HAS_LONG_SIZE = 0x10,
    MAX_METHODS = 1 << 22
};

/* Offsets here are in the whole file. */
struct dex_file {
    uint32_t header;
    uint32_t tables; /* what the header's offsets count from */
    uint32_t data;   /* and the other offsets, which differ in a compact dex */
    bool is_compact;
};

struct method {
    uint32_t start;
    uint32_t size;
    uint16_t number;
    uint16_t dex;
};

struct dex_image {
    bool was_read;
    struct bytes content;
    uint64_t work_left; /* classes may share their data, so damage could make the reading quadratic */
    VEC(struct dex_file) files;
    VEC(struct method) methods;
    struct buffer name;
};

static void release(void *data)
{
    struct dex_image *dex = data;
    VEC_FREE(&dex->files);
    VEC_FREE(&dex->methods);
    buffer_free(&dex->name);
    free(dex);
}

static uint64_t number_at(const struct dex_image *dex, uint64_t offset, size_t size)
{
    struct cursor cursor = cursor_at(dex->content, offset);
    return cursor_uint(&cursor, size);
}

static uint64_t table_of(const struct dex_image *dex, const struct dex_file *file, unsigned field)
{
    return file->tables + number_at(dex, (uint64_t)file->header + field, 4);
}

static void add_method(struct dex_image *dex, const struct dex_file *file, uint16_t number, uint64_t code)
{
    uint64_t start = code + CODE_HEADER_SIZE;
    uint64_t units = number_at(dex, start - 4, 4);
    if (file->is_compact) {
        const uint16_t packed = number_at(dex, code + 2, 2);
        start = code + 4;
        units = packed >> 5;
        if (packed & COMPACT_HAS_LONG_SIZE)
            units += number_at(dex, code - 2, 2) + (number_at(dex, code - 4, 2) << 16);
    }
    const struct method method = {start, 2 * units, number, file - dex->files.items};
    if (start + 2 * units <= dex->content.size &&
        (dex->methods.count == MAX_METHODS || !VEC_PUSH(&dex->methods, method)))
        dex->work_left = 0;
}

static void read_class(struct dex_image *dex, const struct dex_file *file, struct cursor data)
{
    uint64_t fields = cursor_uleb(&data);
    fields += cursor_uleb(&data);
    const uint64_t direct = cursor_uleb(&data);
    const uint64_t methods = direct + cursor_uleb(&data);
    uint64_t number = 0;
    for (uint64_t i = 0; i < fields + methods && !data.failed && dex->work_left && --dex->work_left; i++) {
        number = cursor_uleb(&data) + (i == fields || i == fields + direct ? 0 : number);
        cursor_uleb(&data); /* the access flags */
        const uint64_t code = i < fields ? 0 : cursor_uleb(&data);
        if (code)
            add_method(dex, file, number, file->data + code);
    }
}

/* Gives the size of the dex file at `header`, or 0 if there is none. */
static uint32_t read_file(struct dex_image *dex, uint32_t header)
{
    struct cursor cursor = cursor_at(dex->content, header);
    const struct bytes magic = cursor_bytes(&cursor, 4);
    struct dex_file file = {header, header, header, text_is(magic, "cdex")};
    if ((!file.is_compact && !text_is(magic, "dex\n")) ||
        number_at(dex, (uint64_t)header + HEADER_BYTE_ORDER, 4) != BYTE_ORDER_TAG)
        return 0;
    if (file.is_compact)
        file.data += number_at(dex, (uint64_t)header + HEADER_DATA, 4);
    else if (text_is(cursor_bytes(&cursor, 3), "041"))
        file.data = file.tables -= number_at(dex, (uint64_t)header + HEADER_PLACE_IN_CONTAINER, 4);
    if (dex->files.count > UINT16_MAX || !VEC_PUSH(&dex->files, file))
        return 0;
    const uint64_t count = number_at(dex, (uint64_t)header + HEADER_CLASS_COUNT, 4);
    for (uint64_t i = 0; i < count && dex->work_left && --dex->work_left; i++) {
        const uint64_t data =
            number_at(dex, table_of(dex, &file, HEADER_CLASSES) + i * CLASS_SIZE + CLASS_DATA, 4);
        if (data)
            read_class(dex, &dex->files.items[dex->files.count - 1],
                       cursor_at(dex->content, file.data + data));
    }
    return number_at(dex, (uint64_t)header + HEADER_FILE_SIZE, 4);
}

/* The header of a vdex changes with each release of Android, so the dex files are found by their own. */
static void read_files_in(struct dex_image *dex, uint64_t start, uint64_t size)
{
    for (uint64_t at = start; at < MIN_OF(start + size, UINT32_MAX);) {
        const uint64_t taken = read_file(dex, at);
        at += align_up(MAX_OF(taken, 1), 4);
    }
}

static int compare_methods(const void *left, const void *right)
{
    const struct method *a = left;
    const struct method *b = right;
    return a->start != b->start ? COMPARE(a->start, b->start) : COMPARE(b->number, a->number);
}

static void read_image(struct dex_image *dex, struct image *image)
{
    dex->was_read = true;
    dex->content = image_bytecode(image);
    dex->work_left = dex->content.size;
    struct cursor directory = zip_directory(dex->content);
    if (!cursor_left(&directory))
        read_files_in(dex, 0, dex->content.size);
    for (struct zip_member member; zip_next(dex->content, &directory, &member);) {
        struct cursor ending = cursor_at(member.name, member.name.size - strlen(".dex"));
        if (!member.is_deflated && text_is(cursor_bytes(&ending, strlen(".dex")), ".dex"))
            read_files_in(dex, member.offset, member.content.size);
    }
    VEC_SORT(&dex->methods, compare_methods);
}

static struct cursor string_numbered(const struct dex_image *dex, const struct dex_file *file,
                                     uint64_t number)
{
    struct cursor text = cursor_at(
        dex->content, file->data + number_at(dex, table_of(dex, file, HEADER_STRINGS) + 4 * number, 4));
    cursor_uleb(&text); /* the length in UTF-16 */
    return cursor_over(cursor_until(&text, 0));
}

static bool append_name(struct dex_image *dex, const struct method *method)
{
    const struct dex_file *file = &dex->files.items[method->dex];
    const uint64_t entry = table_of(dex, file, HEADER_METHODS) + (uint64_t)method->number * METHOD_SIZE;
    const uint64_t type = table_of(dex, file, HEADER_TYPES) + 4 * number_at(dex, entry, 2);
    struct cursor class_name = string_numbered(dex, file, number_at(dex, type, 4));
    const struct cursor name = string_numbered(dex, file, number_at(dex, entry + 4, 4));
    const bool is_valid = java_type_append(&dex->name, &class_name);
    buffer_u8(&dex->name, '.');
    buffer_put(&dex->name, name.data, name.size);
    return is_valid;
}

static bool find_symbol(struct image *image, uint64_t offset, struct symbol *symbol)
{
    /* A recording from simpleperf has the names already. */
    if (!image->is_bytecode || image->identity.kind != IMAGE_FILE || image_added_names(image)->names.count)
        return false;
    struct dex_image *dex = image_runtime_data(image, &dex_runtime, sizeof *dex, release);
    if (!dex)
        return false;
    if (!dex->was_read)
        read_image(dex, image);
    const struct method *methods = dex->methods.items;
    const size_t after = UPPER_BOUND(i, dex->methods.count, methods[i].start > offset);
    dex->name.size = 0;
    if (!after || offset - methods[after - 1].start >= methods[after - 1].size ||
        !append_name(dex, &methods[after - 1]))
        return false;
    /* A compact dex keeps one copy of the code that several methods have. */
    const size_t others = after - 1 - UPPER_BOUND(i, after, methods[i].start >= methods[after - 1].start);
    if (others)
        buffer_printf(&dex->name, ALIAS_MARK "%zu more]", others);
    *symbol = (struct symbol){buffer_string(&dex->name), methods[after - 1].start, methods[after - 1].size};
    return true;
}

#define EXTRACTED " extracted in memory from "

static bool is_bytecode(const char *path)
{
    return text_ends_with(path, ".dex") || text_ends_with(path, ".vdex") || text_ends_with(path, ".jar") ||
           text_ends_with(path, ".apk") || strstr(path, ".dex" EXTRACTED);
}

/* The name is like "[anon:dalvik-classes2.dex extracted in memory from /data/app/base.apk!classes2.dex]". */
static bool find_extracted(const char *name, char *path, size_t size)
{
    const char *member = strstr(name, "dalvik-");
    const char *middle = member ? strstr(member, EXTRACTED) : NULL;
    if (!middle)
        return false;
    member += strlen("dalvik-");
    const char *archive = middle + strlen(EXTRACTED);
    snprintf(path, size, "%.*s!/%.*s", (int)strcspn(archive, "!] "), archive, (int)(middle - member), member);
    return true;
}

const struct runtime dex_runtime = {
    .is_bytecode = is_bytecode, .find_extracted = find_extracted, .find_symbol = find_symbol};
