/* Draws 300 frames, and now and then one of them is late. docs/stutter.md finds out why. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#define NOT_INLINED __attribute__((noinline))

enum {
    FRAMES = 300,
    PIXELS = 1 << 16,
    FRAME_PAUSE_US = 10000,
    SAVE_PAUSE_US = 1000000
};

static pthread_mutex_t scene_lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned scene[PIXELS];
static atomic_bool is_done;

NOT_INLINED static void draw_frame(unsigned number)
{
    pthread_mutex_lock(&scene_lock);
    for (unsigned i = 0; i < PIXELS; i++)
        scene[i] += i ^ number;
    pthread_mutex_unlock(&scene_lock);
}

NOT_INLINED static unsigned compress_scene(void)
{
    unsigned digest = 0;
    for (unsigned pass = 0; pass < 1000; pass++)
        for (unsigned i = 0; i < PIXELS; i++)
            digest = digest * 31 + scene[i];
    return digest;
}

static void *autosave(void *unused)
{
    pthread_setname_np(pthread_self(), "autosave");
    while (usleep(SAVE_PAUSE_US) == 0 && !is_done) {
        pthread_mutex_lock(&scene_lock);
        printf("saved %08x\n", compress_scene());
        pthread_mutex_unlock(&scene_lock);
    }
    return unused;
}

int main(void)
{
    pthread_t saver;
    if (pthread_create(&saver, NULL, autosave, NULL) != 0)
        return 1;
    for (unsigned number = 0; number < FRAMES; number++) {
        draw_frame(number);
        usleep(FRAME_PAUSE_US);
    }
    is_done = 1;
    return pthread_join(saver, NULL);
}
