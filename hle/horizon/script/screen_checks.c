/* Compares the screens with a reference picture, and reports the differences. */
#include "hle/horizon/script/screen_checks.h"

#include "core/base/alloc.h"
#include "hle/horizon/video/screens.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* The one that was used last, since a script may compare with it in every frame. */
typedef struct Reference {
    const char *path;
    uint64_t saved_count; /* when it was read: a picture saved since may have replaced it */
    bool is_loaded;
    Failure failure; /* if it is not */
    PictureRegion size;
    Picture picture; /* from its top left corner */
} Reference;

typedef struct Comparison {
    PictureRegion checked; /* of the screens */
    PictureRegion covered; /* by the reference; its width is 0 if the reference does not fit */
    uint32_t differing, largest, first_x, first_y;
} Comparison;

static const Reference *load_reference(Horizon *h, const Step *step)
{
    const HorizonFrontend *frontend = &h->options->frontend;
    Reference *reference = STATE(h, reference);
    if (!reference->path || strcmp(reference->path, step->text) != 0 ||
        reference->saved_count != screens_saved_count(h)) {
        reference->saved_count = screens_saved_count(h);
        reference->path = step->text;
        reference->is_loaded =
            frontend->load_picture(frontend->context, step->text, &reference->picture,
                                   &reference->size, &reference->failure);
    }
    return reference;
}

static bool contains(PictureRegion outer, PictureRegion inner)
{
    return outer.x <= inner.x && inner.x + inner.width <= outer.x + outer.width &&
           outer.y <= inner.y && inner.y + inner.height <= outer.y + outer.height;
}

/* A reference shows the step's region, both screens, or one of them. Its size says which. */
static Comparison place_reference(const Step *step, const Reference *reference)
{
    const PictureRegion region = step->screen.region;
    const PictureRegion choices[] = {region, BOTH_SCREENS, TOP_SCREEN, BOTTOM_SCREEN};
    for (size_t i = 0; i < COUNT_OF(choices) && reference->is_loaded; i++) {
        if (choices[i].width == reference->size.width &&
            choices[i].height == reference->size.height &&
            (!region.width || contains(choices[i], region)))
            return (Comparison){.checked = region.width ? region : choices[i],
                                .covered = choices[i]};
    }
    return (Comparison){.checked = region.width ? region : BOTH_SCREENS};
}

static const uint8_t *expected_at(const Reference *reference, const Comparison *comparison,
                                  uint32_t x, uint32_t y)
{
    return reference->picture.rgb[y - comparison->covered.y][x - comparison->covered.x];
}

static unsigned difference(const uint8_t *a, const uint8_t *b)
{
    return max_u64(abs(a[0] - b[0]), max_u64(abs(a[1] - b[1]), abs(a[2] - b[2])));
}

static uint32_t allowed_pixels(const Step *step, const Comparison *comparison)
{
    double all = (double)comparison->checked.width * comparison->checked.height;
    return (uint32_t)(step->screen.allows_percent ? all * step->screen.allowed / 100
                                                  : step->screen.allowed);
}

/* Stops counting soon after `enough`. */
static void count_differences(const Step *step, const Reference *reference, const Picture *actual,
                              uint32_t enough, Comparison *comparison)
{
    const PictureRegion area = comparison->checked;
    for (uint32_t y = area.y; y < area.y + area.height && comparison->differing <= enough; y++) {
        if (memcmp(actual->rgb[y][area.x], expected_at(reference, comparison, area.x, y),
                   3 * (size_t)area.width) == 0)
            continue;
        for (uint32_t x = area.x; x < area.x + area.width; x++) {
            unsigned by = difference(actual->rgb[y][x], expected_at(reference, comparison, x, y));
            comparison->largest = max_u64(comparison->largest, by);
            if (by > step->screen.tolerance && comparison->differing++ == 0) {
                comparison->first_x = x;
                comparison->first_y = y;
            }
        }
    }
}

bool screen_check_passes(Horizon *h, const Step *step)
{
    const Reference *reference = load_reference(h, step);
    Comparison comparison = place_reference(step, reference);
    if (!comparison.covered.width)
        return false;
    uint32_t allowed = allowed_pixels(step, &comparison);
    count_differences(step, reference, screens_picture(h), allowed, &comparison);
    return comparison.differing <= allowed;
}

/* Pixels that differ are red, on a faded copy of the screens. */
static void draw_difference(const Step *step, const Reference *reference, const Picture *actual,
                            const Comparison *comparison, Picture *out)
{
    for (uint32_t y = 0; y < PICTURE_HEIGHT; y++) {
        for (uint32_t x = 0; x < PICTURE_WIDTH; x++) {
            const uint8_t *rgb = actual->rgb[y][x];
            bool is_checked = contains(comparison->checked, (PictureRegion){x, y, 1, 1});
            memset(out->rgb[y][x], (is_checked ? 160 : 40) + (rgb[0] + rgb[1] + rgb[2]) / 9, 3);
            if (is_checked &&
                difference(rgb, expected_at(reference, comparison, x, y)) > step->screen.tolerance)
                memcpy(out->rgb[y][x], (const uint8_t[]){255, 0, 0}, 3);
        }
    }
}

/* Saves it beside the reference, and puts it on the page. */
static void show(Horizon *h, Finding *finding, const Step *step, const char *role,
                 const Picture *picture, PictureRegion region)
{
    const HorizonFrontend *frontend = &h->options->frontend;
    size_t length = strlen(step->text);
    bool has_suffix = length > 4 && strcasecmp(step->text + length - 4, ".png") == 0;
    char *path = alloc_printf("%.*s.%s.png", (int)length - (has_suffix ? 4 : 0), step->text, role);
    screens_save_picture(h, path, picture, region);
    if (frontend->keep_picture)
        frontend->keep_picture(frontend->context, path, picture, region);
    finding_note(finding, "%s %s", path,
                 strcmp(role, "diff") == 0 ? "has the differences in red" : "shows what was drawn");
    free(path);
}

static void report(Horizon *h, const Step *step, const Reference *reference, Comparison comparison)
{
    const HorizonFrontend *frontend = &h->options->frontend;
    const Picture *actual = screens_picture(h);
    Finding *finding = finding_create(FINDING_UNMET_EXPECT);
    finding_note(finding, "%s:%u %s it; this is frame %llu", h->options->script, step->line,
                 step->kind == STEP_EXPECT_SCREEN ? "expects" : "waits for",
                 (unsigned long long)h->frame);
    if (h->options->updates_screens)
        finding_note(finding, "the reference was not updated, as the run ended before this step");
    else
        finding_help(finding,
                     "if what was drawn is right, `--update-screens` makes it the reference");
    if (!reference->is_loaded) {
        finding_message(finding, "%s", reference->failure.message);
    } else if (!comparison.covered.width) {
        finding_message(finding, "%s is %u by %u pixels, which is not the size of what is checked",
                        step->text, reference->size.width, reference->size.height);
    } else {
        count_differences(step, reference, actual, UINT32_MAX, &comparison);
        finding_message(finding, "the screen differs from %s in %u of %u pixels", step->text,
                        comparison.differing, comparison.checked.width * comparison.checked.height);
        finding_note(finding,
                     "the first is at %u, %u, and the largest difference in a channel is %u",
                     comparison.first_x, comparison.first_y, comparison.largest);
        if (frontend->keep_picture)
            frontend->keep_picture(frontend->context, step->text, &reference->picture,
                                   reference->size);
    }
    show(h, finding, step, "actual", actual,
         comparison.covered.width ? comparison.covered : BOTH_SCREENS);
    if (comparison.covered.width) {
        Picture *marked = NEW(Picture);
        draw_difference(step, reference, actual, &comparison, marked);
        show(h, finding, step, "diff", marked, comparison.covered);
        free(marked);
    }
    findings_add(h->machine, finding);
}

bool screen_check_finish(Horizon *h, const Step *step)
{
    const HorizonFrontend *frontend = &h->options->frontend;
    if (screen_check_passes(h, step))
        return true;
    Comparison comparison = place_reference(step, h->reference);
    /* The picture of a run that has crashed or hung must not replace a good reference. */
    OutcomeKind outcome = h->machine->outcome.kind;
    if (!h->options->updates_screens || (outcome != OUTCOME_RUNNING && outcome != OUTCOME_EXIT)) {
        report(h, step, h->reference, comparison);
        return false;
    }
    screens_save_picture(h, step->text, screens_picture(h),
                         comparison.covered.width ? comparison.covered : BOTH_SCREENS);
    char *news = alloc_printf("updated %s", step->text);
    frontend->hint(frontend->context, news);
    free(news);
    return true;
}
