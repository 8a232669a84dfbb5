#include "arch/x86_64/instructions.h"
#include "base/macros.h"

enum {
    MAX_SIZE = 15,
    REX_B = 1,
    REX_X = 2,
    REX_R = 4,
    REX_W = 8
};

/* What follows each opcode, sixteen to a row:
 *   .  nothing            m  ModRM               x  no such instruction, or a prefix
 *   b  8 bits             B  ModRM and 8 bits    w  16 bits        e  24 bits       d  32 bits
 *   z  16 or 32 bits      Z  ModRM and z         v  16, 32 or 64   a  an address
 *   t  ModRM, and for TEST 8 bits                T  ModRM, and for TEST z */
static const char one_byte_forms[] = "mmmmbzxxmmmmbzxx"
                                     "mmmmbzxxmmmmbzxx"
                                     "mmmmbzxxmmmmbzxx"
                                     "mmmmbzxxmmmmbzxx"
                                     "xxxxxxxxxxxxxxxx"
                                     "................"
                                     "xxxmxxxxzZbB...."
                                     "bbbbbbbbbbbbbbbb"
                                     "BZxBmmmmmmmmmmmm"
                                     "..........x....."
                                     "aaaa....bz......"
                                     "bbbbbbbbvvvvvvvv"
                                     "BBw.xxBZe.w..bx."
                                     "mmmmxxx.mmmmmmmm"
                                     "bbbbbbbbddxb...."
                                     "x.xx..tT......mm";
static const char two_byte_forms[] = "mmmmx.....x.xm.B"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmxxxxmmmmmmmm"
                                     "......x.xxxxxxxx"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmmmmmmmmmmmmm"
                                     "BBBBmmm.mmmmmmmm"
                                     "dddddddddddddddd"
                                     "mmmmmmmmmmmmmmmm"
                                     "...mBmxx...mBmmm"
                                     "mmmmmmmmmmBmmmmm"
                                     "mmBmBBBm........"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmmmmmmmmmmmmm";

struct prefixes {
    uint8_t rex;
    bool is_16_bit;
    bool has_short_address;
};

/* Gives the first byte that is no prefix. */
static uint8_t read_prefixes(struct cursor *code, struct prefixes *prefixes)
{
    static const uint8_t legacy[] = {0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65, 0x66, 0x67, 0xf0, 0xf2, 0xf3};
    for (;;) {
        const uint8_t byte = cursor_u8(code);
        if (byte >> 4 != 4 && !memchr(legacy, byte, sizeof legacy))
            return byte;
        prefixes->rex = byte >> 4 == 4 ? byte : 0;
        prefixes->is_16_bit |= byte == 0x66;
        prefixes->has_short_address |= byte == 0x67;
    }
}

static void read_opcode(struct cursor *code, uint8_t first, struct x64_fields *fields)
{
    fields->is_vector = first == 0xc4 || first == 0xc5 || first == 0x62;
    if (fields->is_vector) {
        const uint8_t selector = cursor_u8(code);
        fields->map = first == 0xc5 ? 1 : selector & 7;
        cursor_skip(code, (first != 0xc5) + (first == 0x62));
    } else if (first == 0x0f) {
        const uint8_t escape = cursor_peek(code);
        fields->map = escape == 0x38 ? 2 : escape == 0x3a ? 3 : 1;
        cursor_skip(code, fields->map > 1);
    }
    fields->opcode = fields->is_vector || first == 0x0f ? cursor_u8(code) : first;
}

static char form_of(const struct x64_fields *fields)
{
    if (fields->map == 0)
        return one_byte_forms[fields->opcode];
    if (fields->map == 1)
        return two_byte_forms[fields->opcode];
    return fields->map == 3 ? 'B' : 'm';
}

static void read_modrm(struct cursor *code, uint8_t rex, struct x64_fields *fields)
{
    const uint8_t modrm = cursor_u8(code);
    const unsigned mode = modrm >> 6;
    unsigned base = modrm & 7;
    fields->is_memory = mode != 3;
    fields->reg = bit_field(modrm, 3, 3) | (rex & REX_R ? 8 : 0);
    if (fields->is_memory && base == 4) {
        const uint8_t sib = cursor_u8(code);
        fields->has_index = bit_field(sib, 3, 3) != 4 || rex & REX_X;
        base = sib & 7;
    }
    fields->has_base = mode != 0 || base != 5;
    fields->rm = base | (rex & REX_B ? 8 : 0);
    if (mode == 1)
        fields->displacement = sign_extend(cursor_u8(code), 8);
    else if (mode == 2 || !fields->has_base)
        fields->displacement = cursor_u32(code);
}

static unsigned immediate_size(char form, const struct prefixes *prefixes, const struct x64_fields *fields)
{
    const unsigned full = prefixes->is_16_bit && !fields->is_wide ? 2 : 4;
    const bool is_test = (fields->reg & 7) < 2;
    switch (form) {
    case 'b':
    case 'B':
        return 1;
    case 'w':
        return 2;
    case 'e':
        return 3;
    case 'd':
        return 4;
    case 'z':
    case 'Z':
        return full;
    case 'v':
        return fields->is_wide ? 8 : full;
    case 'a':
        return prefixes->has_short_address ? 4 : 8;
    case 't':
        return is_test;
    case 'T':
        return is_test ? full : 0;
    default:
        return 0;
    }
}

bool x64_split(struct cursor code, struct x64_fields *fields)
{
    code = cursor_split(&code, MIN_OF(cursor_left(&code), MAX_SIZE));
    struct prefixes prefixes = {0};
    *fields = (struct x64_fields){0};
    read_opcode(&code, read_prefixes(&code, &prefixes), fields);
    fields->is_wide = prefixes.rex & REX_W;
    fields->rm = (fields->opcode & 7) | (prefixes.rex & REX_B ? 8 : 0);
    const char form = form_of(fields);
    if (strchr("mBZtT", form))
        read_modrm(&code, prefixes.rex, fields);
    const unsigned size = immediate_size(form, &prefixes, fields);
    if (size)
        fields->immediate = sign_extend(cursor_uint(&code, size), 8 * size);
    fields->size = code.at;
    return form != 'x' && !code.failed;
}
