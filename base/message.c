#include "base/message.h"

#include "base/escape.h"

#include <stdarg.h>

static bool is_silent;

void say_nothing(bool is_on)
{
    is_silent = is_on;
}

static void say_note(void *context, const char *text)
{
    (void)context;
    if (is_silent)
        return;
    fputs("eprof: ", stderr);
    escape_print(stderr, text, ESCAPE_TERMINAL);
    fputc('\n', stderr);
}

const struct notifier say_notifier = {.note = say_note};

void say(const char *format, ...)
{
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    say_note(NULL, text);
}
