#include "decode/trace/names.h"

#include "base/parse.h"

#include <ctype.h>

/* In a shape, any byte above these stands for itself. */
enum mark {
    MARK_END,
    MARK_NEW_WORD,
    MARK_KNOWN_WORD, /* its number follows */
    MARK_PLAIN_TEXT,
};

enum {
    SHORTEST_WORD = 3,
    LONGEST_WORD = 99 /* this bounds how far a chunk can expand */
};

/* Reads the word that comes next after its length, if one does. */
static struct bytes take_word(struct cursor *name)
{
    struct cursor ahead = *name;
    uint64_t length = 0;
    while (isdigit(cursor_peek(&ahead)) && length <= LONGEST_WORD)
        length = 10 * length + cursor_u8(&ahead) - '0';
    const bool fits = cursor_peek(name) != '0' && length >= SHORTEST_WORD && length <= LONGEST_WORD;
    const struct bytes word = cursor_bytes(&ahead, fits ? length : 0);
    if (word.size)
        *name = ahead;
    return word;
}

static void put_text(struct name_encoder *encoder, enum mark mark, struct bytes text)
{
    buffer_u8(encoder->shapes, mark);
    buffer_put(encoder->words, text.data, text.size);
    buffer_u8(encoder->words, 0);
}

static void put_word(struct name_encoder *encoder, struct bytes word)
{
    const size_t count = encoder->known.count;
    const uint32_t number = string_table_add_bytes(&encoder->known, word);
    if (number == count) {
        put_text(encoder, MARK_NEW_WORD, word);
        return;
    }
    buffer_u8(encoder->shapes, MARK_KNOWN_WORD);
    buffer_uleb(encoder->shapes, number);
}

void name_encode(struct name_encoder *encoder, const char *name)
{
    struct cursor rest = cursor_over(bytes_of_string(name));
    bool is_in_code = false; /* the digits in S1_, T0_, C2 and D0 are no lengths */
    while (text_starts_with(name, "_Z") && cursor_peek(&rest) > MARK_PLAIN_TEXT) {
        const struct bytes word = is_in_code ? (struct bytes){0} : take_word(&rest);
        const uint8_t byte = word.size ? 0 : cursor_u8(&rest);
        is_in_code = byte == 'S' || byte == 'T' || byte == 'C' || byte == 'D';
        if (word.size)
            put_word(encoder, word);
        else
            buffer_u8(encoder->shapes, byte);
    }
    if (cursor_left(&rest))
        put_text(encoder, MARK_PLAIN_TEXT, cursor_bytes(&rest, cursor_left(&rest)));
    buffer_u8(encoder->shapes, MARK_END);
}

static struct bytes get_word(struct name_decoder *decoder, enum mark mark)
{
    if (mark == MARK_NEW_WORD) {
        const struct bytes word = bytes_of_string(cursor_string(decoder->words));
        decoder->text.failed |= !VEC_PUSH(&decoder->known, word);
        return word;
    }
    const uint64_t number = cursor_uleb(decoder->shapes);
    if (number < decoder->known.count && decoder->known.items[number].size <= LONGEST_WORD)
        return decoder->known.items[number];
    cursor_fail(decoder->shapes);
    return (struct bytes){0};
}

struct bytes name_decode(struct name_decoder *decoder)
{
    struct buffer *text = &decoder->text;
    text->size = 0;
    for (uint8_t byte; (byte = cursor_u8(decoder->shapes)) != MARK_END;) {
        if (byte > MARK_PLAIN_TEXT) {
            buffer_u8(text, byte);
        } else if (byte == MARK_PLAIN_TEXT) {
            buffer_text(text, cursor_string(decoder->words));
        } else {
            const struct bytes word = get_word(decoder, byte);
            buffer_digits(text, word.size, 10);
            buffer_put(text, word.data, word.size);
        }
    }
    return buffer_bytes(text);
}

void name_decoder_free(struct name_decoder *decoder)
{
    VEC_FREE(&decoder->known);
    buffer_free(&decoder->text);
}
