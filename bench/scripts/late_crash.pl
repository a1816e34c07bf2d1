# For bench/causes: makes a bad pointer when some percent of the work is done, and uses it last.
my ($rounds, $pointer, %words) = ($ARGV[0], pack("p", "text"));
my $bad_round = @ARGV > 1 ? int($rounds * $ARGV[1] / 100) : -1;
for my $turn (0 .. $rounds - 1) {
    $pointer = pack("J", 4096) if $turn == $bad_round;
    $words{($turn * 7919 + $_ * 31) % 100003} = ["$_", $turn] for 1 .. 5000;
}
print unpack("p", $pointer);
