/* The chunk that defines images, threads, functions, frames and stacks. */
#include "decode/trace/tables.h"

#include "decode/elf/symbols.h"
#include "decode/machine/naming.h"

_Static_assert((int)TABLES_COLUMN_COUNT <= (int)CHUNK_MAX_COLUMNS, "a chunk holds the tables");

void table_encoder_sync(struct table_encoder *encoder, const struct catalog *catalog)
{
    if (encoder->stacks && encoder->segment == catalog->segment)
        return;
    encoder->segment = catalog->segment;
    encoder->functions = encoder->frames = encoder->threads = 1;
    encoder->stacks = CUT_LIMIT;
    encoder->lines = encoder->nameless_frames.count = encoder->function_ids.count = 0;
    map_clear(&encoder->known_images);
}

void table_encoder_need_image(struct table_encoder *encoder, struct catalog *catalog, uint32_t image)
{
    if (!encoder->has_all_images && image_set_get(catalog->images, image) &&
        !map_get(&encoder->known_images, image))
        catalog->failed |=
            !map_add(&encoder->known_images, image, 1) || !VEC_PUSH(&encoder->new_images, image);
}

const uint32_t tables_numeric_columns =
    ~(1U << TABLES_IMAGES | 1U << TABLES_TEXT | 1U << TABLES_FUNCTION_NAMES | 1U << TABLES_WORDS);

void tables_copy_images(const struct chunk *chunk, struct buffer *columns)
{
    buffer_put(&columns[TABLES_IMAGES], chunk->columns[TABLES_IMAGES].data,
               chunk->columns[TABLES_IMAGES].size);
}

void table_encoder_free(struct table_encoder *encoder)
{
    map_free(&encoder->known_images);
    VEC_FREE(&encoder->new_images);
    VEC_FREE(&encoder->function_ids);
    VEC_FREE(&encoder->nameless_frames);
}

static void encode_image(struct image *image, struct buffer *out)
{
    const struct image_identity *identity = &image->identity;
    struct buffer entry = {0};
    buffer_uleb(&entry, image->id);
    buffer_uleb(&entry, identity->kind);
    buffer_uleb(&entry, identity->arch);
    buffer_uleb(&entry, identity->pid);
    buffer_uleb(&entry, identity->load_address);
    buffer_uleb(&entry, identity->code_offset);
    buffer_uleb(&entry, identity->variant);
    put_string(&entry, identity->path);
    put_bytes(&entry, (struct bytes){identity->build_id.bytes, identity->build_id.size});
    put_bytes(&entry, image->content);
    buffer_uleb(&entry, image_entry_offset(image));
    buffer_uleb(&entry, identity->fingerprint.layout);
    buffer_uleb(&entry, identity->fingerprint.code);
    buffer_uleb(&entry, identity->text_offset);
    put_bytes(out, buffer_bytes(&entry));
    out->failed |= entry.failed;
    buffer_free(&entry);
}

static void decode_image(struct cursor *images, struct id_maps *ids)
{
    struct cursor in = cursor_split(images, cursor_uleb(images));
    const uint64_t id = cursor_uleb(&in);
    const uint64_t kind = cursor_uleb(&in);
    struct image_identity identity = {.kind = kind < IMAGE_KIND_COUNT ? kind : IMAGE_JIT};
    identity.arch = arch_by_id(cursor_uleb(&in))->id;
    identity.pid = cursor_uleb(&in);
    identity.load_address = cursor_uleb(&in);
    identity.code_offset = cursor_uleb(&in);
    identity.variant = ids->first_variant + cursor_uleb(&in);
    identity.path = cursor_string(&in);
    struct cursor build_id = cursor_over(get_bytes(&in));
    identity.build_id.size = MIN_OF(build_id.size, sizeof identity.build_id.bytes);
    cursor_copy(&build_id, identity.build_id.bytes, identity.build_id.size);
    const struct bytes content = get_bytes(&in);
    const uint64_t entry_offset = cursor_uleb(&in);
    if (cursor_left(&in)) {
        identity.fingerprint.layout = cursor_uleb(&in);
        identity.fingerprint.code = cursor_uleb(&in);
    }
    identity.text_offset = cursor_left(&in) ? cursor_uleb(&in) : 0;
    if (in.failed || id == 0) {
        cursor_fail(images);
        return;
    }
    struct image *image = image_set_intern(ids->catalog->images, &identity);
    ids->catalog->failed |= !image || !map_set(&ids->images, id, image->id) ||
                            (content.size && !image->content.size && !image_supply_content(image, content));
    if (image)
        image->entry_offset = entry_offset;
}

void tables_decode_images(struct cursor *in, struct id_maps *ids)
{
    while (cursor_left(in))
        decode_image(in, ids);
}

static void encode_threads(const struct catalog *catalog, size_t first, struct buffer *columns)
{
    struct buffer *out = &columns[TABLES_THREADS];
    uint64_t last_tid = 0;
    for (size_t id = first; id < catalog->threads.count; id++) {
        const struct thread *thread = &catalog->threads.items[id];
        put_signed(out, thread->tid - last_tid);
        put_signed(out, (uint64_t)thread->tid - thread->pid);
        put_string(&columns[TABLES_TEXT], catalog_text(catalog, thread->name));
        put_string(&columns[TABLES_TEXT], catalog_text(catalog, thread->process_name));
        last_tid = thread->tid;
    }
}

static void decode_threads(struct cursor *columns, uint64_t id, struct id_maps *ids)
{
    struct cursor *in = &columns[TABLES_THREADS];
    for (uint32_t tid = 0; cursor_left(in); id++) {
        tid += get_signed(in);
        struct thread thread = {.tid = tid, .pid = tid - get_signed(in)};
        thread.name = catalog_name(ids->catalog, cursor_string(&columns[TABLES_TEXT]));
        thread.process_name = catalog_name(ids->catalog, cursor_string(&columns[TABLES_TEXT]));
        if (!in->failed && !columns[TABLES_TEXT].failed)
            id_maps_define(ids, &ids->threads, id, catalog_thread(ids->catalog, &thread));
    }
}

/* A JIT may write a function's name only after the function has run. */
static void find_late_names(const struct table_encoder *encoder, struct catalog *catalog)
{
    image_set_expire_jit_names(catalog->images);
    VEC_EACH (id, &encoder->nameless_frames) {
        struct frame *frame = &catalog->frames.items[*id];
        if (!frame->function && frame->kind == FRAME_JIT)
            frame->function = catalog_function_at(catalog, frame);
        catalog_keep_jit_line(catalog, *id);
    }
}

static bool has_late_names(const struct table_encoder *encoder, const struct catalog *catalog)
{
    VEC_EACH (id, &encoder->nameless_frames)
        if (catalog->frames.items[*id].function)
            return true;
    return false;
}

static void encode_late_names(struct table_encoder *encoder, const struct catalog *catalog,
                              struct buffer *out)
{
    size_t kept = 0;
    VEC_EACH (id, &encoder->nameless_frames) {
        const function_id function = catalog->frames.items[*id].function;
        if (function) {
            buffer_uleb(out, *id);
            buffer_uleb(out, table_encoder_function(encoder, function));
        } else {
            encoder->nameless_frames.items[kept++] = *id;
        }
    }
    encoder->nameless_frames.count = kept;
}

void tables_decode_late_names(struct cursor *in, struct id_maps *ids)
{
    while (cursor_left(in)) {
        const frame_id frame = map_get(&ids->frames, cursor_uleb(in));
        const function_id function = map_get(&ids->functions, cursor_uleb(in));
        if (frame && function)
            ids->catalog->frames.items[frame].function = function;
    }
}

static void encode_lines(struct table_encoder *encoder, const struct catalog *catalog, struct buffer *columns)
{
    for (; encoder->lines < catalog->lines.count; encoder->lines++) {
        const struct frame_line *line = &catalog->lines.items[encoder->lines];
        buffer_uleb(&columns[TABLES_LINES], line->frame);
        buffer_uleb(&columns[TABLES_LINES], line->line);
        put_string(&columns[TABLES_TEXT], catalog_text(catalog, line->file));
    }
}

static void decode_lines(struct cursor *columns, struct id_maps *ids)
{
    for (struct cursor *in = &columns[TABLES_LINES]; cursor_left(in);) {
        struct frame_line line = {.frame = map_get(&ids->frames, cursor_uleb(in))};
        line.line = cursor_uleb(in);
        line.file = catalog_name(ids->catalog, cursor_string(&columns[TABLES_TEXT]));
        catalog_set_line(ids->catalog, line);
    }
}

static bool has_news(const struct table_encoder *encoder, const struct catalog *catalog)
{
    return encoder->lines < catalog->lines.count || encoder->threads < catalog->threads.count ||
           encoder->functions < catalog->functions.count || encoder->frames < catalog->frames.count ||
           encoder->stacks < catalog->stacks.count || encoder->new_images.count ||
           has_late_names(encoder, catalog);
}

size_t tables_encode(struct table_encoder *encoder, struct catalog *catalog, struct buffer *columns)
{
    catalog_name_frames(catalog);
    find_late_names(encoder, catalog);
    if (!has_news(encoder, catalog))
        return 0;
    const size_t head[] = {encoder->segment, encoder->threads, encoder->functions, encoder->frames,
                           encoder->stacks};
    for (size_t i = 0; i < COUNT_OF(head); i++)
        buffer_uleb(&columns[TABLES_HEAD], head[i]);
    encode_threads(catalog, encoder->threads, columns);
    functions_encode(encoder, catalog, columns);
    encode_late_names(encoder, catalog, &columns[TABLES_LATE_NAMES]);
    stacks_encode(encoder, catalog, columns);
    encode_lines(encoder, catalog, columns);
    VEC_EACH (id, &encoder->new_images) {
        struct image *image = image_set_get(catalog->images, *id);
        /* The file completes the identity. The kernel's code is found by address, and needs only its build
         * ID. */
        if (!image_is_kernel_code(image) || !image->identity.build_id.size)
            image_find_file(image);
        encode_image(image, &columns[TABLES_IMAGES]);
    }

    encoder->new_images.count = 0;
    encoder->threads = catalog->threads.count;
    encoder->functions = catalog->functions.count;
    encoder->frames = catalog->frames.count;
    encoder->stacks = catalog->stacks.count;
    return TABLES_COLUMN_COUNT;
}

void tables_decode(struct chunk *chunk, struct id_maps *ids)
{
    struct cursor *head = &chunk->columns[TABLES_HEAD];
    id_maps_enter_segment(ids, cursor_uleb(head));
    const uint64_t first_thread = cursor_uleb(head);
    const uint64_t first_function = cursor_uleb(head);
    const uint64_t first_frame = cursor_uleb(head);
    const uint64_t first_stack = cursor_uleb(head);
    tables_decode_images(&chunk->columns[TABLES_IMAGES], ids);
    decode_threads(chunk->columns, first_thread, ids);
    functions_decode(chunk, first_function, ids);
    stacks_decode(chunk, first_frame, first_stack, ids);
    tables_decode_late_names(&chunk->columns[TABLES_LATE_NAMES], ids);
    decode_lines(chunk->columns, ids);
}
