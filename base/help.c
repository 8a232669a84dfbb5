/* The help texts, which are made from the tables of verbs and options. */
#include "base/command.h"
#include "base/macros.h"
#include "base/parse.h"

enum {
    HELP_WIDTH = 100,
    HELP_COLUMN = 30
};

void command_print_verbs(const struct verb *const *verbs)
{
    puts("usage: eprof [record] [OPTIONS] -- COMMAND...\n"
         "       eprof VERB [OPTIONS] [OPERANDS]\n\n"
         "A sampling and instruction-trace profiler for Arm boards and phones.\n\nVerbs:");
    for (const struct verb *const *verb = verbs; *verb; verb++)
        printf("  %-10s%s\n", (*verb)->name, (*verb)->summary);
    puts("\n`eprof VERB --help` lists a verb's options, and `eprof --version` prints the version.");
}

static void print_wrapped(const char *text, int column)
{
    struct cursor cursor = cursor_over(bytes_of_string(text));
    for (struct bytes word; (word = text_word(&cursor)).size;) {
        const int length = (int)word.size;
        if (column > HELP_COLUMN && column + 1 + length > HELP_WIDTH) {
            putchar('\n');
            column = 0;
        }
        column += printf("%*s%.*s", MAX_OF(HELP_COLUMN - column, 1), "", length, word.data);
    }
    putchar('\n');
}

static void print_option(const struct option_spec *option)
{
    int column = option->letter ? printf("  -%c, ", option->letter) : printf("      ");
    column += printf("--%s", option->name);
    if (option->value_name)
        column += printf(option->kind == OPTION_OPTIONAL_TEXT ? "[=%s]" : " %s", option->value_name);
    if (column > HELP_COLUMN - 2) {
        putchar('\n');
        column = 0;
    }
    print_wrapped(option->help, column);
}

void command_print_help(const struct verb *verb)
{
    printf("usage: eprof %s [OPTIONS]%s%s\n\n%s\n", verb->name, *verb->operands ? " " : "", verb->operands,
           verb->summary);
    for (const struct option_group *group = verb->groups; group && group->options; group++) {
        printf("\n%s:\n", group->title);
        for (const struct option_spec *option = group->options; option->name; option++)
            if (option->help)
                print_option(option);
    }
    if (verb->details)
        printf("\n%s", verb->details);
}
