/* Chooses the renderer for the host's processor, and splits heavy passes between its cores. */
#include "hle/horizon/gpu/render/renderer.h"

#include "core/base/host_features.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>

enum {
    MAX_BANDS = 8,
    /* About half a millisecond's work, which is far more than starting a thread costs. */
    PIXELS_PER_BAND = 400000,
    /* Every band shades all of the vertices, and each costs as much as so many pixels. */
    PIXELS_PER_VERTEX = 64,
};

extern const Renderer renderer_portable, renderer_avx2;

const Renderer *renderer_choose(bool portable)
{
#ifdef __x86_64__
    if (!portable && HOST_HAS(AVX2))
        return &renderer_avx2;
#endif
    (void)portable;
    return &renderer_portable;
}

typedef struct Worker {
    const Renderer *renderer;
    Band band;
    pthread_t thread;
    bool started;
} Worker;

static void *work(void *context)
{
    Worker *worker = context;
    worker->renderer->draw(&worker->band);
    return NULL;
}

static unsigned count_bands(const Band *band, uint64_t pixels)
{
    uint64_t worthwhile = pixels * (band->bottom - band->top) / band->pass->target.height /
                          (PIXELS_PER_BAND + 4 * PIXELS_PER_VERTEX * band->pass->vertices);
    cpu_set_t cores;
    if (worthwhile < 2 || sched_getaffinity(0, sizeof cores, &cores) != 0)
        return 1;
    return (unsigned)min_u64(min_u64(worthwhile, MAX_BANDS), (uint64_t)CPU_COUNT(&cores));
}

/* No thread outlives the call, so the process can still be forked, and takes no signals. */
void renderer_draw_in_parallel(const Renderer *renderer, Band *band, uint64_t expected_pixels)
{
    unsigned count = count_bands(band, expected_pixels);
    if (count == 1) {
        renderer->draw(band);
        return;
    }
    Worker workers[MAX_BANDS];
    uint32_t tiles = (band->bottom - band->top) / TILE_SIZE;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    for (unsigned i = 0; i < count; i++) {
        Worker *worker = &workers[i];
        *worker = (Worker){.renderer = renderer, .band = *band};
        worker->band.top = band->top + tiles * i / count * TILE_SIZE;
        worker->band.bottom = band->top + tiles * (i + 1) / count * TILE_SIZE;
        worker->started = i > 0 && pthread_create(&worker->thread, NULL, work, worker) == 0;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    for (unsigned i = 0; i < count; i++) {
        if (workers[i].started)
            pthread_join(workers[i].thread, NULL);
        else
            work(&workers[i]);
        band->pixels = workers[i].band.pixels;
        band->diagnostic = workers[i].band.diagnostic;
    }
}
