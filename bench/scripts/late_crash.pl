# For bench/causes: makes a bad pointer when some percent of the work is done, and uses it last.
my ($rounds, $pointer, %words) = (260);
for my $turn (0 .. $rounds - 1) {
    $pointer = pack("J", 4096) if $turn == int($rounds * $ARGV[0] / 100);
    $words{($turn * 7919 + $_ * 31) % 100003} = ["$_", $turn] for 1 .. 5000;
}
print unpack("p", $pointer);
