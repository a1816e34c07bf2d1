/* The steps that compare the screens with a picture in a file. */
#pragma once

#include "hle/horizon/script/steps.h"

/* Whether the screens match now. */
bool screen_check_passes(Horizon *h, const Step *step);

/*
 * Ends the step. If the screens differ, reports that and saves what they show, or under
 * --update-screens replaces the reference. False if it has reported.
 */
bool screen_check_finish(Horizon *h, const Step *step);
