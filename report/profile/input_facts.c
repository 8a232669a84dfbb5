/* Each recording's own facts, and those of several together. */
#include "base/parse.h"
#include "report/profile/inputs.h"

enum {
    MOST_LISTED_VALUES = 8
};

const char *input_fact(const struct input *input, const char *key)
{
    VEC_EACH (fact, &input->facts)
        if (strcmp(fact->key, key) == 0)
            return fact->value;
    return NULL;
}

static bool adds_up(const char *key)
{
    return text_ends_with(key, "_time");
}

static void add_up(struct inputs *inputs, const char *key)
{
    uint64_t sum = 0;
    VEC_EACH (input, &inputs->files) {
        const char *text = input_fact(input, key);
        uint64_t value;
        sum += text && parse_number(bytes_of_string(text), &value) ? value : 0;
    }
    catalog_set_number(&inputs->catalog, key, sum);
}

/* A list is no number and no known word, so code that asks for either finds the fact unknown. */
static void list_values(struct inputs *inputs, const char *key)
{
    struct string_table values = {0};
    struct buffer list = {0};
    VEC_EACH (input, &inputs->files)
        if (input_fact(input, key))
            string_table_add(&values, input_fact(input, key));
    for (size_t i = 0; i < MIN_OF(values.count, MOST_LISTED_VALUES + 1); i++)
        buffer_printf(&list, "%s%s", i ? " | " : "", i < MOST_LISTED_VALUES ? values.items[i] : "...");
    catalog_set_fact(&inputs->catalog, key, buffer_string(&list));
    inputs->catalog.failed |= values.failed || list.failed;
    string_table_free(&values);
    buffer_free(&list);
}

void inputs_merge_facts(struct inputs *inputs)
{
    struct catalog *catalog = &inputs->catalog;
    catalog->facts.count = 0;
    VEC_EACH (input, &inputs->files) {
        VEC_EACH (fact, &input->facts) {
            if (catalog_fact(catalog, fact->key))
                continue;
            if (!strcmp(fact->key, FACT_DATE) || !strcmp(fact->key, FACT_START) ||
                !strcmp(fact->key, FACT_UPTIME))
                catalog_set_fact(catalog, fact->key, fact->value);
            else if (adds_up(fact->key))
                add_up(inputs, fact->key);
            else
                list_values(inputs, fact->key);
        }
    }
}
