/* Probed functions that exceptions pass through, one of them by a tail call into a library. */
#include <cstdio>
#include <locale>
#include <stdexcept>
#include <unistd.h>

#define APART __attribute__((noipa))

APART static void check(int request)
{
    usleep(1000);
    if (request % 2)
        throw std::runtime_error("odd");
}

APART void handle(int request)
{
    check(request);
}

APART void handle(const char *name, void *place)
{
    new (place) std::locale(name);
}

int main()
{
    int caught = 0;
    for (int request = 0; request < 10; request++) {
        try {
            handle(request);
        } catch (const std::exception &) {
            caught++;
        }
        usleep(20000);
    }
    try {
        alignas(std::locale) char place[sizeof(std::locale)];
        handle("no such locale", place);
    } catch (const std::exception &) {
        caught++;
    }
    std::printf("caught %d\n", caught);
}
