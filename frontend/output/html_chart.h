/* The geometry that the page's charts share, so that they line up. */
#pragma once

enum {
    WIDTH = 1000,
    HEIGHT = 170,
    LEFT = 84,
    TOP = 22,
    BOTTOM = HEIGHT - 22,
};
