#include "decode/kernel/print_format.h"

#include "base/macros.h"
#include "base/parse.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

enum {
    MAX_NESTING = 64,
    MAX_WORDS_SIZE = 4096
};

struct evaluator {
    struct cursor code; /* fails on whatever cannot be evaluated */
    struct bytes field_name;
    uint64_t field_value;
    struct buffer
        *words; /* gets the strings that the expression comes to; NULL in a branch that is not taken */
    unsigned depth;
    bool uses_field;
    bool uses_table;
};

static uint8_t peek(struct cursor *code)
{
    while (isspace(cursor_peek(code)))
        cursor_skip(code, 1);
    return cursor_peek(code);
}

static bool take(struct cursor *code, const char *token)
{
    if (peek(code) != (uint8_t)token[0])
        return false;
    struct cursor after = *code;
    if (!bytes_equal(cursor_bytes(&after, strlen(token)), bytes_of_string(token)))
        return false;
    *code = after;
    return true;
}

static void expect(struct cursor *code, const char *token)
{
    if (!take(code, token))
        cursor_fail(code);
}

static bool is_word_character(uint8_t character)
{
    return isalnum(character) || character == '_';
}

static struct bytes take_word(struct cursor *code)
{
    peek(code);
    struct cursor end = *code;
    while (is_word_character(cursor_peek(&end)))
        cursor_skip(&end, 1);
    return cursor_bytes(code, end.at - code->at);
}

/* What stands between the quotes, with its escapes as they are. */
static struct bytes take_string(struct cursor *code)
{
    expect(code, "\"");
    struct cursor end = *code;
    while (cursor_left(&end) && cursor_peek(&end) != '"')
        cursor_skip(&end, cursor_peek(&end) == '\\' && cursor_left(&end) > 1 ? 2 : 1);
    const struct bytes text = cursor_bytes(code, end.at - code->at);
    cursor_skip(code, 1);
    return text;
}

static void put_words(const struct evaluator *evaluator, struct bytes text)
{
    if (evaluator->words && evaluator->words->size < MAX_WORDS_SIZE)
        buffer_put(evaluator->words, text.data, text.size);
}

static uint64_t evaluate(struct evaluator *evaluator);

/* Follows the kernel's trace_print_flags_seq and trace_print_symbols_seq. */
static void evaluate_table(struct evaluator *evaluator, bool is_flags)
{
    struct cursor *code = &evaluator->code;
    expect(code, "(");
    uint64_t value = evaluate(evaluator);
    const struct bytes delimiter = is_flags && take(code, ",") ? take_string(code) : (struct bytes){0};
    bool has_name = false;
    while (take(code, ",") && take(code, "{")) {
        const uint64_t key = evaluate(evaluator);
        expect(code, ",");
        const struct bytes name = peek(code) == '"' ? take_string(code) : (struct bytes){0};
        cursor_until(code, '}');
        if (!name.size || !(is_flags ? value && (value & key) == key : !has_name && value == key))
            continue;
        put_words(evaluator, has_name ? delimiter : (struct bytes){0});
        put_words(evaluator, name);
        has_name = true;
        value &= ~key;
    }
    expect(code, ")");
    if (is_flags ? value != 0 : !has_name) {
        char rest[24];
        snprintf(rest, sizeof rest, "0x%" PRIx64, value);
        put_words(evaluator, has_name ? delimiter : (struct bytes){0});
        put_words(evaluator, bytes_of_string(rest));
    }
    evaluator->uses_table = true;
}

/* Skips a cast, after its opening bracket. Unlike types, unresolved enums are in capitals. */
static bool take_cast(struct cursor *code)
{
    struct cursor after = *code;
    if (!islower(peek(&after)) && peek(&after) != '_')
        return false;
    while (take_word(&after).size || take(&after, "*"))
        continue;
    if (!take(&after, ")"))
        return false;
    *code = after;
    return true;
}

static uint64_t evaluate_word(struct evaluator *evaluator)
{
    struct cursor *code = &evaluator->code;
    struct bytes word = take_word(code);
    if (text_is(word, "REC") && take(code, "->") && bytes_equal(take_word(code), evaluator->field_name)) {
        evaluator->uses_field = true;
        return evaluator->field_value;
    }
    const bool is_flags = text_is(word, "__print_flags") || text_is(word, "__print_flags_u64");
    if (is_flags || text_is(word, "__print_symbolic") || text_is(word, "__print_symbolic_u64")) {
        evaluate_table(evaluator, is_flags);
        return 0;
    }
    while (word.size && strchr("uUlL", word.data[word.size - 1]))
        word.size--;
    uint64_t number = 0;
    if (word.size > 1 && word.data[0] == '0' && isdigit(word.data[1])) {
        for (size_t i = 0; i < word.size; i++)
            number = number * 8 + (word.data[i] & 7);
    } else if (!parse_number(word, &number)) {
        cursor_fail(code);
    }
    return number;
}

static uint64_t evaluate_operand(struct evaluator *evaluator)
{
    struct cursor *code = &evaluator->code;
    uint64_t value = 0;
    if (++evaluator->depth > MAX_NESTING) {
        cursor_fail(code);
    } else if (peek(code) == '"') {
        put_words(evaluator, take_string(code));
    } else if (take(code, "!")) {
        value = !evaluate_operand(evaluator);
    } else if (take(code, "~")) {
        value = ~evaluate_operand(evaluator);
    } else if (take(code, "-")) {
        value = 0 - evaluate_operand(evaluator);
    } else if (!take(code, "(")) {
        value = evaluate_word(evaluator);
    } else if (take_cast(code)) {
        value = evaluate_operand(evaluator);
    } else {
        value = evaluate(evaluator);
        expect(code, ")");
    }
    evaluator->depth--;
    return value;
}

// clang-format off
/* Each with its precedence. A token stands before those that it starts with. */
#define EACH_OPERATOR(X) \
    X("||", 1, a || b) X("&&", 2, a && b) X("|", 3, a | b) X("^", 4, a ^ b) X("&", 5, a & b) \
    X("==", 6, a == b) X("!=", 6, a != b) X("<<", 8, a << (b & 63)) X(">>", 8, a >> (b & 63)) \
    X("<=", 7, (int64_t)a <= (int64_t)b) X(">=", 7, (int64_t)a >= (int64_t)b) \
    X("<", 7, (int64_t)a < (int64_t)b) X(">", 7, (int64_t)a > (int64_t)b) \
    X("+", 9, a + b) X("-", 9, a - b) X("*", 10, a * b)
// clang-format on

/* Takes the operators that bind more tightly than `floor`. */
static uint64_t evaluate_operators(struct evaluator *evaluator, unsigned floor)
{
    for (uint64_t a = evaluate_operand(evaluator);;) {
        struct cursor after = evaluator->code;
#define APPLY(token, precedence, result)                              \
    if (take(&after, token)) {                                        \
        if ((precedence) <= floor)                                    \
            return a;                                                 \
        evaluator->code = after;                                      \
        const uint64_t b = evaluate_operators(evaluator, precedence); \
        a = (result);                                                 \
        continue;                                                     \
    }
        EACH_OPERATOR(APPLY)
        return a;
    }
}

static uint64_t evaluate(struct evaluator *evaluator)
{
    const uint64_t condition = evaluate_operators(evaluator, 0);
    if (!take(&evaluator->code, "?"))
        return condition;
    struct buffer *words = evaluator->words;
    if (++evaluator->depth > MAX_NESTING)
        cursor_fail(&evaluator->code);
    evaluator->words = condition ? words : NULL;
    const uint64_t if_true = evaluate(evaluator);
    expect(&evaluator->code, ":");
    evaluator->words = condition ? NULL : words;
    const uint64_t if_false = evaluate(evaluator);
    evaluator->words = words;
    evaluator->depth--;
    return condition ? if_true : if_false;
}

static struct bytes take_argument(struct cursor *arguments)
{
    take(arguments, ",");
    struct cursor end = *arguments;
    for (int depth = 0; cursor_left(&end) && (depth > 0 || cursor_peek(&end) != ',');) {
        const uint8_t character = cursor_peek(&end);
        depth += (character == '(') - (character == ')');
        if (character == '"')
            take_string(&end);
        else
            cursor_skip(&end, 1);
    }
    return cursor_bytes(arguments, end.at - arguments->at);
}

/* The word before the text's last character, if that is "=". */
static struct bytes label_at_end(struct bytes text)
{
    if (!text.size || text.data[text.size - 1] != '=')
        return (struct bytes){0};
    size_t start = text.size - 1;
    while (start && is_word_character(text.data[start - 1]))
        start--;
    return (struct bytes){text.data + start, text.size - 1 - start};
}

/* Reads a conversion, after its "%", and gives its letter. Skips the arguments that hold its widths. */
static uint8_t take_conversion(struct cursor *format, struct cursor *arguments)
{
    for (uint8_t character; (character = cursor_u8(format));) {
        if (character == '*')
            take_argument(arguments);
        else if (!strchr("0123456789#+-. hlLzjt", character))
            return character;
    }
    return 0;
}

/* Evaluates the arguments of a "%s" and of those right after it. False unless all come from the field alone.
 */
static bool evaluate_strings(struct evaluator *evaluator, struct cursor *format, struct cursor *arguments)
{
    bool ok = true;
    evaluator->uses_table = false;
    evaluator->words->size = 0;
    do {
        evaluator->code = cursor_over(take_argument(arguments));
        evaluator->uses_field = false;
        evaluate(evaluator);
        ok = ok && evaluator->uses_field && !peek(&evaluator->code) && !evaluator->code.failed;
    } while (cursor_peek(format) == '%' && take(format, "%s"));
    return ok && evaluator->words->size;
}

void print_format_name_value(struct buffer *out, size_t number_start, struct bytes print_format,
                             struct bytes field_name, uint64_t value)
{
    struct cursor arguments = cursor_over(print_format);
    struct cursor format = cursor_over(take_string(&arguments));
    struct buffer words = {0};
    struct evaluator evaluator = {.field_name = field_name, .field_value = value, .words = &words};
    bool may_replace = true;
    while (cursor_left(&format)) {
        const struct bytes label = label_at_end(cursor_until(&format, '%'));
        const uint8_t conversion = take_conversion(&format, &arguments);
        const bool is_own = bytes_equal(label, field_name);
        if (conversion != 's') {
            may_replace &= !is_own;
            if (conversion != '%')
                take_argument(&arguments);
        } else if (evaluate_strings(&evaluator, &format, &arguments) &&
                   (label.size || evaluator.uses_table)) {
            if (may_replace && (is_own || !label.size))
                out->size = number_start;
            else
                buffer_printf(out, " %.*s%s", (int)label.size, label.size ? (const char *)label.data : "",
                              label.size ? "=" : "");
            buffer_put(out, words.data, words.size);
            may_replace = false;
        }
    }
    out->failed |= words.failed;
    buffer_free(&words);
}
