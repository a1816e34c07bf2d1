/* A lookup fails, and its result is written through, from an inlined function and in a loop. */
// rom: armel armhf arm64 3ds
// rom fixed: -DFIXED
// rom stripped: -s
#include <stdio.h>

typedef struct Player {
    int x, y;
    volatile int score;
} Player;

static __attribute__((noipa)) Player *find_player(int number)
{
    static Player only;
    return number == 0 ? &only : NULL;
}

static inline void set_score(Player *player, int score)
{
    player->score = score;
}

static __attribute__((noipa)) int award(int number)
{
    Player *player = find_player(number);
#ifdef FIXED
    if (!player)
        return 0;
#endif
    set_score(player, 42);
    return player->score;
}

int main(void)
{
    int total = 0;
    for (volatile int number = 0; number < 4; number++)
        total += award(number);
    printf("total %d\n", total);
    return 0;
}
