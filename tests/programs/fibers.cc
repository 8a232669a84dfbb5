// Spins on a stack of its own: fibers boost|ucontext.
#include <boost/context/fiber.hpp>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <ucontext.h>

#define KEEP extern "C" __attribute__((noinline, used))

static volatile unsigned long sink;
alignas(16) static char stack[1 << 16];

KEEP void spin()
{
    while (clock() < CLOCKS_PER_SEC / 3)
        for (int i = 0; i < 1000000; i++)
            sink = sink + 1;
}

KEEP void in_fiber()
{
    spin();
    exit(0);
}

int main(int, char **argv)
{
    if (strcmp(argv[1], "boost") == 0) {
        boost::context::fiber([](boost::context::fiber &&caller) {
            in_fiber();
            return std::move(caller);
        }).resume();
    } else if (strcmp(argv[1], "ucontext") == 0) {
        static ucontext_t context;
        getcontext(&context);
        context.uc_stack = {stack, 0, sizeof stack};
        makecontext(&context, in_fiber, 0);
        setcontext(&context);
    }
    return 1;
}
