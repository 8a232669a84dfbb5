#include "report/profile/patterns.h" /* HOT FILE: the build compiles it for speed. */

#include "base/parse.h"
#include "decode/elf/symbols.h"

static bool wildcard_matches(struct bytes pattern, struct bytes text)
{
    size_t at = 0;
    size_t star = SIZE_MAX;
    size_t resume = 0;
    for (size_t read = 0; read < text.size;) {
        if (at < pattern.size && pattern.data[at] == '*') {
            star = ++at;
            resume = read;
        } else if (at < pattern.size && (pattern.data[at] == '?' || pattern.data[at] == text.data[read])) {
            at++;
            read++;
        } else if (star != SIZE_MAX) {
            at = star;
            read = ++resume;
        } else {
            return false;
        }
    }
    while (at < pattern.size && pattern.data[at] == '*')
        at++;
    return at == pattern.size;
}

bool text_matches(const void *text, struct bytes pattern)
{
    return wildcard_matches(pattern, bytes_of_string(text));
}

bool label_matches(const struct label *label, struct bytes pattern)
{
    const struct bytes stem = {(const uint8_t *)label->name, length_without_suffix(label->name)};
    if (wildcard_matches(pattern, stem) || text_matches(label->name, pattern) ||
        (label->line && text_matches(label->text, pattern)))
        return true;
    /* A name may also leave out its parameters or its file, or be one of the aliases. */
    const char *name = label->name;
    for (const char *end = name; (end = strpbrk(end, "( ]")); end++) {
        if ((*end != ' ' || end[1] == '[') &&
            wildcard_matches(pattern, (struct bytes){(const uint8_t *)name, end - name}))
            return true;
        if (text_starts_with(end, ALIAS_MARK)) {
            name = end + strlen(ALIAS_MARK);
            end = name - 1;
        }
    }
    return false;
}

bool function_matches(const void *label, struct bytes pattern)
{
    return label_matches(label, pattern);
}

bool event_matches(const void *name, struct bytes pattern)
{
    for (const char *part = name; *part;) {
        const size_t length = strcspn(part, ":/");
        if (text_matches(part, pattern) ||
            bytes_equal(pattern, (struct bytes){(const uint8_t *)part, length}))
            return true;
        part += length + (part[length] != 0);
    }
    return false;
}

bool cluster_matches(const void *name, struct bytes pattern)
{
    return wildcard_matches(pattern, *(const struct bytes *)name);
}

bool any_matches(const struct text_list *list, pattern_test *matches, const void *subject)
{
    VEC_EACH (value, list) {
        struct cursor cursor = cursor_over(bytes_of_string(*value));
        if (matches(subject, bytes_of_string(*value)))
            return true;
        while (strchr(*value, ',') && cursor_left(&cursor))
            if (matches(subject, text_trim(cursor_until(&cursor, ','))))
                return true;
    }
    return false;
}
